"""The steps of `prepare`, from parallel text to a prepared dataset."""
