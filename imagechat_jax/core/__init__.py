"""Foundations: configs, storage, caches, local and gs:// folders, sharding and hosts."""
