"""A tile kernel's matmuls: which instruction each takes, and how it is then built."""
