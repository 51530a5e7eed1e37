"""History features at scoring time: read, check and aggregate earlier and related rows."""
