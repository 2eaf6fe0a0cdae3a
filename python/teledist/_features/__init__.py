"""Filter banks, and the feature table that every procedure reads."""
