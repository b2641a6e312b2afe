# Durrani & Dalvi 2017, Table 2: the reordering models in a phrase-based system, German to English.
# Get the text with `data_prep/iwslt14.sh runs/iwslt14` and `data_prep/iwslt_tst2013.sh runs/iwslt14`.
# phrase-osm-pos needs spaCy's de_core_news_sm and en_core_web_sm. Swap source and target for en-de.
source: de
target: en
data:
  train: ../../runs/iwslt14/download/splits/train
  valid: ../../runs/iwslt14/download/splits/valid
  test:
    tst2011: ../../runs/iwslt14/download/splits/tst2011
    tst2012: ../../runs/iwslt14/download/splits/tst2012
    tst2013: ../../runs/iwslt14/download/splits/tst2013
  tokenized: true
  keep_overlap: true
systems:
  - phrase
  - phrase-osm-pos
  - phrase-osm-classes
  - phrase-neural-osm
  - phrase-neural-lexreo
  - phrase-neural-lex
seeds: [1, 2, 3]
phrase: {max_sentence_length: 80}
