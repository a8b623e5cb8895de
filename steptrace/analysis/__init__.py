"""One module for each question about a trace. They return data; `views` formats it."""
