"""Software pipelining of a tile kernel's loops. A step is one iteration of the user's loop."""
