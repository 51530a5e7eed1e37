"""The `resample` command: write a rebalanced table."""
