"""Each module defines one command, and each subpackage a group of commands."""
