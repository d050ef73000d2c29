"""The bi-encoder: finding a checkpoint, tokenising, and turning text into unit vectors."""
