"""Serialization of models, and migrations of older formats."""
