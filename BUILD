# The dependencies are those of the Python on PATH; docs/architecture.md has the commands.

load("//:bazel/python.bzl", "python_program")

platform(name = "host")

# steptrace/hooks, steptrace/models and steptrace/configs are links, which glob follows.
filegroup(
    name = "library",
    srcs = glob(
        ["steptrace/**"],
        exclude = ["**/__pycache__/**"],
    ),
    visibility = ["//visibility:public"],
)

[python_program(
    name = name,
    srcs = [":library"],
    module = module,
) for name, module in {
    "cifar10": "steptrace.models.cifar10",
    "cli": "steptrace",
    "inception": "steptrace.models.inception",
    "mnist": "steptrace.models.mnist",
    "toy_matmul": "steptrace.models.toy_matmul",
}.items()]

[python_program(
    name = "%s_test" % suite,
    srcs = [":library"] + glob(
        [
            "*.md",
            "docs/**",
            "gin/*",
            "models/*.py",
            "pyproject.toml",
            "tests/**",
        ],
        exclude = ["**/__pycache__/**"],
    ),
    args = ["tests/%s" % suite],
    in_runfiles = True,
    module = "pytest",
) for suite in [
    "core",
    "tf",
]]
