"""The `train` command's workflow."""
