"""Predictors: fitted members as plain arrays, and their scoring kernels."""
