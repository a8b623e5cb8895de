"""Runs a Python module with the interpreter and packages on PATH, as rules_python would need the network."""

_LAUNCHER = """#!/usr/bin/env bash
export PYTHONPATH="$(cd "$0.runfiles/{workspace}" && pwd)${{PYTHONPATH:+:$PYTHONPATH}}"
{enter}
exec python3 -m {module} "$@"
"""

def _python_program(ctx):
    launcher = ctx.actions.declare_file(ctx.label.name)
    folder = "$0.runfiles/" + ctx.workspace_name if ctx.attr.in_runfiles else "${BUILD_WORKING_DIRECTORY:-.}"
    script = _LAUNCHER.format(workspace = ctx.workspace_name, enter = 'cd "%s"' % folder, module = ctx.attr.module)
    ctx.actions.write(launcher, script, is_executable = True)
    return DefaultInfo(executable = launcher, runfiles = ctx.runfiles(ctx.files.srcs))

python_program = rule(
    implementation = _python_program,
    attrs = {
        "in_runfiles": attr.bool(doc = "Run among the declared files, and not in the caller's folder."),
        "module": attr.string(mandatory = True),
        "srcs": attr.label_list(allow_files = True),
    },
    executable = True,
)
