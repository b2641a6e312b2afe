# The English-Chinese rows of Ramm et al. 2017, Table 1. Their data is not public.
# Get Tatoeba with `data_prep/tatoeba.sh runs/tatoeba`.
# The last system uses a second parser: `python -m spacy download en_core_web_md`.
source: en
target: zh
data:
  train: ../../runs/tatoeba/download/splits/train
  valid: ../../runs/tatoeba/download/splits/valid
  test: ../../runs/tatoeba/download/splits/test
systems:
  - phrase
  - phrase-rules-en-zh-ppnp
  - phrase-rules-en-zh-ofpp
  - {name: phrase-rules-en-zh-ofpp-md, system: phrase-rules-en-zh-ofpp, parser: "spacy:en_core_web_md"}
phrase: {distortion_limit: 6}
