"""The telescope distance, and matrices of it."""
