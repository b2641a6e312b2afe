#!/usr/bin/env bash
# Tatoeba's English-Mandarin pairs, as selected by manythings.org (Tatoeba contributors; CC BY 2.0 FR).
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

corpus_location=https://www.manythings.org/anki
read_arguments "$@"
fetch_files cmn-eng.zip

archive=$corpus_directory/cmn-eng.zip
if [ -f "$archive" ]; then
    create_splits_directory
    # Of every 60 distinct English sentences, one is for validation and one for testing.
    unzip -p "$archive" cmn.txt | OUT=$splits_directory awk -F '\t' '{
        if (!($1 in ranks)) ranks[$1] = ++count
        remainder = ranks[$1] % 60
        prefix = ENVIRON["OUT"] (remainder == 30 ? "/valid" : remainder ? "/train" : "/test")
        print $1 > (prefix ".en"); print $2 > (prefix ".zh")
    }'
    corpus_directory=$splits_directory
fi
prepare_corpus en zh valid test
