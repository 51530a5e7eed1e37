"""The `compare` command: evaluate methods, saved models and scores on the same splits."""
