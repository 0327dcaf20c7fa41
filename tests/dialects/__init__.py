"""Each dialect gives what its own system gives."""
