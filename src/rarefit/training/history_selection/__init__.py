"""Selection among the candidate history features of a dataset."""
