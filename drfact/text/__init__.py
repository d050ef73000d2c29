"""Read lines and records, split text into sentences and words, and mine and link concepts."""
