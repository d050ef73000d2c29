"""The presets and the trained baselines, assembled from the layers, and their stored weights."""
