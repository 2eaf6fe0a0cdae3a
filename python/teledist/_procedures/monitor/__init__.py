"""Monitoring of a stream against a baseline."""
