"""One package for each command, and the HTML reports."""
