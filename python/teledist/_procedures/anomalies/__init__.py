"""Anomalies inside one recording."""
