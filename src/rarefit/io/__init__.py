"""Readers and writers, with one package for each format."""
