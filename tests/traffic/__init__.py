"""The traffic model, held against Nsight Compute's hardware counters."""
