workspace(name = "steptrace_workspace")

# Bazel 4 resolves C++ and Java toolchains even for Python. These let it do so with no network.
local_repository(
    name = "rules_cc",
    path = ".bazel/rules_cc",
)

local_repository(
    name = "rules_java",
    path = ".bazel/rules_java",
)

# Every test depends on these. Remove this rule to use `bazel coverage`.
local_repository(
    name = "remote_coverage_tools",
    path = ".bazel/coverage",
)
