"""Times the playground beside its peers: `make bench`, or `python -m benchmarks` from tests/."""
