# Every kind of preordering on the Tanaka corpus, English to Japanese.
# Get the text with `data_prep/tanaka.sh runs/tanaka`. docs/results.md has the scores.
source: en
target: ja
data:
  train: ../../runs/tanaka/text/train
  valid: ../../runs/tanaka/text/valid
  test: ../../runs/tanaka/text/test
  tokenized: true
  merges: 5000
systems: [baseline, lex, lexreo, osm, learned, rules-en-ja]
max_updates: 3000
train: {weight-decay: 0}
