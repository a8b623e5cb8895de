"""The trainer's side: it notes what happens and when, and leaves all else to the scribe. Importing it does nothing."""
