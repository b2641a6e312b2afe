"""Word alignment with a pretrained multilingual encoder."""
