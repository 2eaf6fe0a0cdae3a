"""Change point detection."""
