"""The `predict` command: score a stream of rows, and evaluate and monitor it."""
