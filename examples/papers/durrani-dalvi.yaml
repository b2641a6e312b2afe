# Durrani & Dalvi 2017. The report's scores are their Table 3, and its stage 1 scores their Table 4.
# Get the text with `data_prep/iwslt14.sh runs/iwslt14`.
source: de
target: en
data:
  train: ../../runs/iwslt14/text/train
  valid: ../../runs/iwslt14/text/valid
  test: ../../runs/iwslt14/text/test
  tokenized: true
  lowercase: true
systems: [baseline, osm, lexreo, lex]
train: {arch: reorder_lstm, max-epoch: 20}
decode: {free_running: true, stage1_beam: 5, lenpen: 1.0}
