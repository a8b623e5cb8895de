# The dependencies are those of the Python on PATH; docs/architecture.md has the commands.

# steptrace/hooks, steptrace/models and steptrace/configs are links, which glob follows.
py_library(
    name = "library",
    srcs = glob(["steptrace/**/*.py"]),
    data = glob([
        "steptrace/configs/*.gin",
        "steptrace/planning/*.json",
        "steptrace/views/report*.*",
    ], exclude = ["**/*.py"]),
    visibility = ["//visibility:public"],
)

[py_binary(
    name = name,
    srcs = [main],
    legacy_create_init = False,
    main = main,
    deps = [":library"],
) for name, main in {
    "cifar10": "steptrace/models/cifar10.py",
    "cli": "steptrace/__main__.py",
    "inception": "steptrace/models/inception.py",
    "mnist": "steptrace/models/mnist.py",
    "toy_matmul": "steptrace/models/toy_matmul.py",
}.items()]

[py_test(
    name = "%s_test" % suite,
    size = "large",
    srcs = glob(["tests/**/*.py"]),
    args = ["tests/%s" % suite],
    data = glob(["tests/fixtures/**"]) + ["pyproject.toml"] + glob(["models/*.py"]),
    legacy_create_init = False,
    main = "tests/bazel_main.py",
    deps = [":library"],
) for suite in [
    "core",
    "tf",
]]
