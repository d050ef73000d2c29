"""Other systems behind the engine's interface."""
