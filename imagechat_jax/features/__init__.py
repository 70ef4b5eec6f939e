"""Frozen pretrained networks run over data, with the results cached."""
