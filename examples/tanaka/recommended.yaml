# `recommended` against the baseline, with three seeds.
# Get the text with `data_prep/tanaka.sh runs/tanaka`. docs/results.md has the scores.
source: en
target: ja
data:
  train: ../../runs/tanaka/text/train
  valid: ../../runs/tanaka/text/valid
  test: ../../runs/tanaka/text/test
  tokenized: true
systems: [baseline, recommended]
seeds: [1, 2, 3]
