"""The formats of saved models and checkpoints."""
