"""N-best lists: file formats, features and weight tuning."""
