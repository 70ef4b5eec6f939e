"""The built-in plug-ins. Each folder registers its tasks and presets when it is imported."""
