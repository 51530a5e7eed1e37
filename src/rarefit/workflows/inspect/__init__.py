"""The `inspect` command: profile a table and report findings."""
