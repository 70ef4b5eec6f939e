"""Published models, written in Flax, and the loading of their weights."""
