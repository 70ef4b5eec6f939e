"""Tokenisers, style names and sentence rules."""
