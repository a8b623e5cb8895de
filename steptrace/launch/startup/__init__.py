"""`steptrace run` puts this folder on PYTHONPATH, so it must hold nothing that sitecustomize does not need."""
