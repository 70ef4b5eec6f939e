"""Sweeps: a config file's rows become runs, and their scores become tables and a plot."""
