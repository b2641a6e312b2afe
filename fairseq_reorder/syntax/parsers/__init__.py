"""English constituency parsers that implement the `Parser` protocol."""
