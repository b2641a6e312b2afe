#!/usr/bin/env bash
# The Kyoto Free Translation Task, English-Japanese (NICT and Graham Neubig; CC BY-SA 3.0).
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

corpus_location=https://www.phontron.com/kftt/download
read_arguments "$@"
fetch_files kftt-data-1.0.tar.gz

archive=$corpus_directory/kftt-data-1.0.tar.gz
if [ -f "$archive" ]; then
    create_splits_directory
    for name in {train,dev,test}.{en,ja}; do
        tar -xzOf - "kftt-data-1.0/data/orig/kyoto-$name" <"$archive" >"$splits_directory/${name/dev/valid}"
    done
    corpus_directory=$splits_directory
fi
prepare_corpus en ja valid test
