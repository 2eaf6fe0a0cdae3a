"""Argument validation, progress reports, resource limits, warnings and signatures."""
