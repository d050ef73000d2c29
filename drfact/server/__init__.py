"""The HTTP API, and the web page for exploring answers."""
