# shellcheck shell=bash disable=SC1112
# Functions that the other scripts in this directory source.

script_directory=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
if [ -x "$script_directory/../.venv/bin/fairseq-reorder" ]; then
    PATH="$PATH:$script_directory/../.venv/bin"
fi

exit_with_error() {
    echo "error: $1" >&2
    exit 1
}

# Reads `DESTDIR [--from DIRECTORY|URL] [FLAGS...]` into destdir, corpus_location and flags.
read_arguments() {
    if [ $# -eq 0 ] || [[ $1 == -* ]]; then
        echo "usage: $0 DESTDIR [--from DIRECTORY|URL] [flags of fairseq-reorder prepare]" >&2
        exit 2
    fi
    destdir=$1
    shift
    if [ "${1-}" = --from ]; then
        corpus_location=${2:?--from needs a directory or a URL}
        shift 2
    fi
    flags=("$@")
}

# Sets corpus_directory to the location of the given files, downloading them if corpus_location is a URL.
fetch_files() {
    corpus_directory=$corpus_location
    if [[ $corpus_location != *://* ]]; then
        [ -d "$corpus_location" ] || exit_with_error "$corpus_location is not a directory"
        return
    fi
    corpus_directory=$destdir/download
    mkdir -p -- "$corpus_directory"
    local name
    for name in "$@"; do
        [ -f "$corpus_directory/$name" ] && continue
        curl --fail --location --silent --show-error --output "$corpus_directory/$name.partial" \
            -- "$corpus_location/$name" || exit_with_error "cannot download $corpus_location/$name"
        mv -- "$corpus_directory/$name.partial" "$corpus_directory/$name"
    done
}

# Prints the prefix of a split: the published name $2 if such files exist, otherwise the name $1.
get_split_prefix() {
    local file
    for file in "$corpus_directory/$2".*; do
        if [ -f "$file" ]; then
            printf '%s\n' "$corpus_directory/$2"
            return
        fi
    done
    printf '%s\n' "$corpus_directory/$1"
}

# prepare_corpus SOURCE TARGET VALID_NAME TEST_NAME [FLAGS...]
prepare_corpus() {
    fairseq-reorder prepare -s "$1" -t "$2" --trainpref "$corpus_directory/train" \
        --validpref "$(get_split_prefix valid "$3")" --testpref "$(get_split_prefix test "$4")" \
        --destdir "$destdir" "${@:5}" "${flags[@]}"
}

# Creates splits_directory, which receives the text that a script extracts from an archive.
create_splits_directory() {
    splits_directory=$destdir/download/splits
    mkdir -p -- "$splits_directory"
}

# Tokenizes standard input in the language $1 as Moses' tokenizer.perl -no-escape does, in lower case.
# Unlike that script, sacremoses splits Han characters and leaves the last period on a number.
tokenize_and_lowercase() {
    sacremoses --quiet --language "$1" --processes 1 tokenize \
        --protected-patterns <(printf '%s\n' '[\u3400-\u9fff]+') |
        perl -CS -pe '
            BEGIN { %text = (amp => "&", lt => "<", gt => ">", apos => chr 39, quot => chr 34) }
            s/&(?:#(\d+)|(\w+));/$1 ? chr $1 : $text{$2}/ge;
            s/(?<=[^ .])\.$/ ./;
            $_ = lc'
}

# Prints the tokenized segments of the IWSLT test set on standard input, in the language $1.
read_iwslt_segments() {
    sed -nE "s#’#'#g; s#^\s*<seg id=\"[0-9]+\">(.*)</seg>.*#\1#p" | tokenize_and_lowercase "$1"
}
