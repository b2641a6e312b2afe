#!/usr/bin/env bash
# Prepare any corpus from a directory with train, valid and test files, such as train.de or train.de.gz.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

if [ $# -lt 4 ]; then
    echo "usage: $0 SOURCE TARGET DIRECTORY DESTDIR [flags of fairseq-reorder prepare]" >&2
    exit 2
fi
read_arguments "$4" --from "$3" "${@:5}"
corpus_directory=$corpus_location
prepare_corpus "$1" "$2" valid test
