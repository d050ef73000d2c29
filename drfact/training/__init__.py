"""Evidence, losses, and the loop that fits every model."""
