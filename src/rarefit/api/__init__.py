"""The Python API: scikit-learn estimators, and files as data frames."""
