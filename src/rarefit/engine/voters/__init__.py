"""Voters: combine the scores of ensemble members."""
