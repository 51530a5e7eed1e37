"""Validation splits, and detection of the times, entities and duplicates that constrain them."""
