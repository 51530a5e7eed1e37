"""Parsers of numbers, dates, durations, units and text."""
