"""Using a trained model: its abilities, and the classes that talk through them."""
