"""Tables of text cells, the parsers of those cells, and schemas."""
