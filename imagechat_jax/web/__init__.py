"""The page and the HTTP API. Each request brings all that it needs, so the server keeps nothing."""
