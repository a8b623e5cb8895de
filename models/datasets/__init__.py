"""Reading, downloading and generating the reference trainers' data, with numpy alone."""
