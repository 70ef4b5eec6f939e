"""The networks of the narrative model.

Axes: B rows, T tokens, V words, A answers, C channels, D width, N cells, S spans of one side.
"""
