"""The history and the related tables of a running server."""
