"""The networks of the narrative model."""
