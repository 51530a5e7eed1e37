"""The Table: columns of unparsed cells, with the dialect of their file."""
