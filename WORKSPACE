workspace(name = "steptrace_workspace")
