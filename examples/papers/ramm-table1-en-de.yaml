# The English-German row of Ramm et al. 2017, Table 1. Their data is not public.
# Get Multi30k with `data_prep/multi30k.sh runs/multi30k`.
source: en
target: de
data:
  train: ../../runs/multi30k/download/train
  valid: ../../runs/multi30k/download/val
  test: ../../runs/multi30k/download/test_2016_flickr
systems:
  - phrase
  - phrase-rules-en-de
phrase: {distortion_limit: 6}
