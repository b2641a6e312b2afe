"""The subword models of a prepared dataset. All produce the `@@` convention of `text.bpe`."""
