"""`steptrace run` puts this folder on the script's PYTHONPATH, so it must hold nothing but sitecustomize."""
