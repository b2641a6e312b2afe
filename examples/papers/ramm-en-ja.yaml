# The English-Japanese row of Ramm et al. 2017, Table 2. Their data is not public.
# Get the Kyoto corpus with `data_prep/kyoto.sh runs/kyoto`.
source: en
target: ja
data:
  train: ../../runs/kyoto/download/splits/train
  valid: ../../runs/kyoto/download/splits/valid
  test: ../../runs/kyoto/download/splits/test
  deduplicate: true
  merges: 25000
  characters: true
systems: [baseline, rules-en-ja]
train: {arch: reorder_lstm, optimizer: adam, lr: 0.005, max-epoch: 15}
decode: {lenpen: 1.0}
