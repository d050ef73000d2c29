"""The HTTP API and the page that explores answers."""
