"""What a trace and a run are, free of any file format."""
