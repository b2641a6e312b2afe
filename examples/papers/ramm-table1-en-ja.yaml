# The English-Japanese row of Ramm et al. 2017, Table 1. Their data is not public.
# Get the Kyoto corpus with `data_prep/kyoto.sh runs/kyoto`.
source: en
target: ja
data:
  train: ../../runs/kyoto/download/splits/train
  valid: ../../runs/kyoto/download/splits/valid
  test: ../../runs/kyoto/download/splits/test
systems:
  - phrase
  - phrase-rules-en-ja
phrase: {distortion_limit: 6}
