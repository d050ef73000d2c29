"""Speed up work on the CPU with compiled loops, threads and shards."""
