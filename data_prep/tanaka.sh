#!/usr/bin/env bash
# 50,000 English-Japanese pairs of the Tanaka Corpus (Tanaka, Breen, Tatoeba; CC BY 2.0 FR).
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

corpus_location=https://raw.githubusercontent.com/odashi/small_parallel_enja/master
read_arguments "$@"
fetch_files {train,dev,test}.{en,ja}
prepare_corpus en ja dev test --tokenized
