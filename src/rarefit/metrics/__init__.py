"""Metrics, curves, confidence intervals and significance tests."""
