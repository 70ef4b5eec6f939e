"""A trained dialogue model put to use: its index of replies, and conversations."""
