# `make demo` writes this corpus with grammar.py. It is synthetic, and the models are tiny and
# trained briefly, so the scores show which system learns this grammar first, not which wins on
# real text. For that, run `make demo CORPUS=FILE SOURCE=en TARGET=ko`.
source: en
target: xx
data:
  train: ../../runs/demo-corpus/train
  valid: ../../runs/demo-corpus/valid
  test: ../../runs/demo-corpus/test
  tokenized: true
systems: [baseline, recommended, osm]
max_updates: 250
train:
  encoder-embed-dim: 64
  decoder-embed-dim: 64
  encoder-ffn-embed-dim: 128
  decoder-ffn-embed-dim: 128
  max-tokens: 600
  lr: 0.012
