"""What all the languages of kernels share, and what gives each of them its own meaning."""
