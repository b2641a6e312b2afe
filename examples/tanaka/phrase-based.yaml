# Phrase-based systems on the Tanaka corpus, with the data and limits of docs/moses.md.
# Get the text with `data_prep/tanaka.sh runs/tanaka`. docs/phrase-based.md has the scores.
source: en
target: ja
data:
  train: ../../runs/tanaka/download/train
  valid: ../../runs/tanaka/download/dev
  test: ../../runs/tanaka/download/test
  tokenized: true
  keep_overlap: true
systems: [phrase, phrase-neural-osm, phrase-rules-en-ja, phrase-learned]
seeds: [1, 2, 3]
phrase: {distortion_limit: 12, pop_limit: 400, neural_epochs: 3}
