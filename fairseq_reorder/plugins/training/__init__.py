"""Training backends, losses and the Muon optimizer. Checkpoints keep fairseq's format."""
