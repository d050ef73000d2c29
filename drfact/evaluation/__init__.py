"""Read question sets, score answers and rankings, and report the results."""
