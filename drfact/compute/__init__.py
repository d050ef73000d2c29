"""Ways to make host code fast: Numba loops, threads, and shards of work."""
