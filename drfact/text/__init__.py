"""From files to facts, and from facts to words and concepts."""
