"""A tile kernel's matrix products: which instruction each takes, and how it is then built."""
