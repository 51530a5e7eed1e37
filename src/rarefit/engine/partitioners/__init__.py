"""Partitioners: choose the training rows of each ensemble member."""
