# The English-Chinese rows of Ramm et al. 2017, Table 2. Their data is not public.
# Get Tatoeba with `data_prep/tatoeba.sh runs/tatoeba`.
source: en
target: zh
data:
  train: ../../runs/tatoeba/download/splits/train
  valid: ../../runs/tatoeba/download/splits/valid
  test: ../../runs/tatoeba/download/splits/test
  deduplicate: true
  merges: 25000
  characters: true
systems: [baseline, rules-en-zh-ppnp, rules-en-zh-ofpp]
train: {arch: reorder_lstm, optimizer: adam, lr: 0.005, max-epoch: 15}
decode: {lenpen: 1.0}
