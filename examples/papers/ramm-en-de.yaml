# The English-German row of Ramm et al. 2017, Table 2. Their data is not public.
# Get Multi30k with `data_prep/multi30k.sh runs/multi30k`.
source: en
target: de
data:
  train: ../../runs/multi30k/download/train
  valid: ../../runs/multi30k/download/val
  test: ../../runs/multi30k/download/test_2016_flickr
  deduplicate: true
  merges: 25000
systems: [baseline, rules-en-de]
train: {arch: reorder_lstm, optimizer: adam, lr: 0.005, max-epoch: 15}
decode: {lenpen: 1.0}
