"""Small helpers that every package uses: progress, settings and lazy imports."""
