"""Histogram gradient boosting."""
