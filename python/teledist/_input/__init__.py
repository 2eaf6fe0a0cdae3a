"""Series as users hold them, read into one packed form."""
