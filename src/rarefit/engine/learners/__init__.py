"""Base learners: each fits one predictor, alone or as a member of an ensemble."""
