#!/usr/bin/env bash
# Adds tst2013 from the 2017 release of IWSLT German-English (CC BY-NC-ND) to the splits of iwslt14.sh.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

corpus_location=https://huggingface.co/datasets/IWSLT/iwslt2017/resolve/main/data/2017-01-trnted/texts/de/en
read_arguments "$@"
[ ${#flags[@]} -eq 0 ] || exit_with_error "unexpected argument ${flags[0]}"
fetch_files de-en.zip

archive=$corpus_directory/de-en.zip
[ -f "$archive" ] || exit_with_error "$archive does not exist"
create_splits_directory
for language in de en; do
    unzip -p "$archive" "de-en/IWSLT17.TED.tst2013.de-en.$language.xml" |
        read_iwslt_segments "$language" >"$splits_directory/tst2013.$language"
done
