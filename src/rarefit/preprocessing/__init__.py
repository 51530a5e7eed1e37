"""The Dataset, and transformers from input columns to a learner's features."""
