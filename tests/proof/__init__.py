"""The proof that a launch cannot race."""
