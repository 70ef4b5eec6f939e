"""Flax modules. They take typed fields and know nothing of data or of the mesh.

Axis letters used throughout the package: B batch, T tokens, S source tokens, D width,
N heads, K head size, V vocabulary, H and W height and width, C channels or candidates.
"""
