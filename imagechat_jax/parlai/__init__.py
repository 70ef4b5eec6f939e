"""Importing ParlAI's checkpoints and features, and PyTorch's ResNets."""
