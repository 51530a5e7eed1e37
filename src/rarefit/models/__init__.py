"""The Model, its inference pipeline and its file."""
