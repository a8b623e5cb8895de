"""What is learnt from a live graph: which runs are steps, which op is the counter, where its traces go."""
