"""Methods: complete training procedures that `--method` can name."""
