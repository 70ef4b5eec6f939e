"""A pretrained vision-language model, SmolVLM, used as it is or tuned."""
