"""Patches that adapt fairseq to current libraries and to the plugins' tasks."""
