"""Scoring any system by its abilities alone, and reporting and comparing the results."""
