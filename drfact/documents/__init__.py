"""Read each kind of document into blocks, and blocks into the facts of passages."""
