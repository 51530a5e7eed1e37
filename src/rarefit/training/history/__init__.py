"""The candidate history features of a training table, and their sources."""
