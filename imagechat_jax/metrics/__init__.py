"""Scores for rankings, replies, captions and answers, in plain NumPy and Python."""
