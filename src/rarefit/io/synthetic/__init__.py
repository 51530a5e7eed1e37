"""Formatting of synthetic rows in the style of their table."""
