#!/usr/bin/env bash
# IWSLT14 German-English (TED and its translators, Cettolo et al.; CC BY-NC-ND), in lower case.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

corpus_location=https://dl.fbaipublicfiles.com/fairseq/data/iwslt14
read_arguments "$@"
fetch_files de-en.tgz

if [ ! -f "$corpus_directory/de-en.tgz" ]; then
    # Without the archive, the directory holds the standard tokenized train, valid and test files.
    prepare_corpus de en valid test --tokenized --lowercase
    exit
fi

# The split of fairseq's prepare-iwslt14.sh: 160,239 training, 7,283 validation and 6,750 test pairs.
archive=$corpus_directory/de-en.tgz
create_splits_directory
for language in de en; do
    tar -xzOf - "de-en/train.tags.de-en.$language" <"$archive" |
        sed -E '/<(url|talkid|keywords)>/d; s#</?(title|description)>##g' |
        tokenize_and_lowercase "$language" | tr -d '|' | tr -s ' ' >"$splits_directory/unfiltered.$language"
    for talks in TED.dev2010 TEDX.dev2012 TED.tst2010 TED.tst2011 TED.tst2012; do
        tar -xzOf - "de-en/IWSLT14.$talks.de-en.$language.xml" <"$archive" |
            read_iwslt_segments "$language" | tee -- "$splits_directory/${talks#*.}.$language"
    done >"$splits_directory/test.$language"
done

# Keep the pairs of 1 to 175 words with a length ratio of at most 1.5. Every 23rd is for validation.
paste -- "$splits_directory"/unfiltered.{de,en} | OUT=$splits_directory awk -F '\t' '{
    de = split($1, words, " "); en = split($2, words, " ")
    if (!de || de > 175 || en > 175 || de > 1.5 * en || en > 1.5 * de) next
    prefix = ENVIRON["OUT"] (++count % 23 ? "/train" : "/valid")
    print $1 > (prefix ".de"); print $2 > (prefix ".en")
}'
rm -- "$splits_directory"/unfiltered.{de,en}
pair_count=$(wc -l <"$splits_directory/train.de")
if [ "$pair_count" -ne 160239 ]; then
    echo "warning: $pair_count training pairs, but fairseq's split has 160239" >&2
fi

corpus_directory=$splits_directory
prepare_corpus de en valid test --tokenized --lowercase
