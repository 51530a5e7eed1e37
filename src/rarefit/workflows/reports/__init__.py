"""Self-contained HTML reports for a model and for a comparison."""
