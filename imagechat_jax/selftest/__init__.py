"""The self-test: whether training is right on this machine's devices, and how fast it is."""
