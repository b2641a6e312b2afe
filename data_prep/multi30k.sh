#!/usr/bin/env bash
# Multi30k German-English (Elliott et al. 2016; non-commercial use), tested on test_2016_flickr.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

corpus_location=https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw
read_arguments "$@"
fetch_files {train,val,test_2016_flickr}.{de,en}.gz
prepare_corpus de en val test_2016_flickr
