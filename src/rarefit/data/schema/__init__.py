"""Schema inference for a training table, and the mapping of new tables to that schema."""
