"""A trained narrative model put to use."""
