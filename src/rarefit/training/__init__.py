"""Training in three steps: `load_labeled_table`, `prepare_training_set` and `train_model`."""
