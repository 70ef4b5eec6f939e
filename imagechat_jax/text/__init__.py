"""The word vocabulary, style names and the safety policy."""
