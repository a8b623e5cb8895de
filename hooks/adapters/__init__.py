"""How a loop is joined: one module for each kind of loop."""
