"""Model architectures, their training recipes and their export."""
