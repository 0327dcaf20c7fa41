"""Times one launch, counts its work, and saves the result."""
