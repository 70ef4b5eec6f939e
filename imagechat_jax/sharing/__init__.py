"""Making a model folder ready for the Hugging Face hub."""
