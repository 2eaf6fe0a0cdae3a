"""The questions that users ask, a module each."""
