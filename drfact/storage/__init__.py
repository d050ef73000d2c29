"""Stored folders: their manifests, drafts and checksums, and safe writes to single files."""
