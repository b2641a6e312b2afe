"""The fairseq tasks `preordering` and `reorder_translation`."""
