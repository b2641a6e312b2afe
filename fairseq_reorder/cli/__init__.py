"""The command-line interface. Each command parses its arguments and calls the library."""
