"""Parse each kind of document into blocks, and group the blocks into passages of facts."""
