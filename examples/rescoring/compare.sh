#!/usr/bin/env bash
# Rescore a translation model's lists with each reordering model, and test each against that model.
# Usage: compare.sh DATA SOURCE TARGET WORK [FLAGS FOR lm train]
# DATA is a prepared dataset. WORK holds the lists valid.nbest and test.nbest.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/../common.sh" "${4:?give DATA SOURCE TARGET WORK}"
text=$1/text aligner=$1/aligner.model source=$2 target=$3
shift 4

for name in osm lexreo lex osm-reverse; do
    flags=(--kind "${name%-reverse}" "$@")
    [[ $name == *-reverse ]] && flags+=(--reverse)
    [[ -f $work/$name.model ]] ||
        fairseq-reorder lm train "$text/train."{"$source","$target",align} "${flags[@]}" \
            --valid "$text/valid."{"$source","$target",align} --save-model "$work/$name.model"
done

# rescore NAME FLAGS...
rescore() {
    fairseq-reorder lm rescore "$text/test.$source" "$work/test.nbest" "${@:2}" -o "$work/$1"
    systems+=("$work/$1")
}

systems=()
tuning=(--aligner "$aligner" --valid "$text/valid.$source" "$work/valid.nbest" "$text/valid.$target")
echo '{"kind": "rescoring weights", "version": 1, "weights": {"score": 1}}' >"$work/unchanged.json"
rescore translator --weights "$work/unchanged.json"
rescore control "${tuning[@]}"
for name in osm lexreo lex; do
    rescore "$name" "${tuning[@]}" --model "$work/$name.model"
done
rescore three "${tuning[@]}" --model="$work/"{osm,osm-reverse,lex}.model
fairseq-reorder evaluate translations "$text/test.$target" "${systems[@]}" --tokenized
