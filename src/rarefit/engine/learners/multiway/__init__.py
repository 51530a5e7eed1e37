"""Multiway decision trees for ID3, C4.5 and REPTree, and correlation-based feature selection."""
