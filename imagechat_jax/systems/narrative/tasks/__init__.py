"""The learned parts of the narrative model, each a task of the one trainer."""
