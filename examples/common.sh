# shellcheck shell=bash
# Shared by the recipes. Its first argument is the work directory.

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
PATH="$PATH:$root/.venv/bin"
work=${1:?give a work directory}
data=("$work/data" --user-dir "$root/user_dir")

# train NAME FLAGS...
train() {
    fairseq-train "${data[@]}" --arch reorder_small --save-dir "$work/$1" \
        --no-epoch-checkpoints --num-workers 0 "${@:2}"
}

# generate OUTPUT FIELD FLAGS...: fairseq's lines of kind FIELD, back in the order of the input.
generate() {
    fairseq-generate "${data[@]}" --max-tokens 2000 "${@:3}" >"$work/$1.log"
    grep -a "^$2-" "$work/$1.log" | cut -c3- | sort -n | cut -f3- >"$work/$1"
}
