"""Samplers: add or remove rows to rebalance the classes."""
