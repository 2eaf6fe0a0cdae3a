"""Counts of whole series, and the distance between them."""
