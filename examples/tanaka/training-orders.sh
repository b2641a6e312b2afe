#!/usr/bin/env bash
# Should stage 2 train on reference orders or on the preorderer's predictions?
# Usage: training-orders.sh CORPUS WORK, where CORPUS holds train, valid and test as .en, .ja, .align.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/../common.sh" "${2:?give a corpus and a work directory}"

mkdir -p -- "$work/corpus"
for suffix in en ja align; do
    head -n 20000 -- "$1/train.$suffix" >"$work/corpus/train.$suffix"
    cp -f -- "$1/valid.$suffix" "$1/test.$suffix" "$work/corpus"
done
fairseq-reorder preorder train "$work"/corpus/train.{en,align} --epochs 12 --save-model "$work/model"
"$root/data_prep/tanaka.sh" "$work/data" --from "$work/corpus" --align-suffix align \
    --order "learned=$work/model" --train-orders predicted

# compare NAME FLAGS...: every stage 2 translates the same predicted orders.
compare() {
    train "$1" --task reorder_translation --max-epoch 15 "${@:2}" >"$work/$1.training"
    for split in valid test; do
        generate "$1.$split" D --task reorder_translation --path "$work/$1/checkpoint_best.pt" \
            --gen-subset $split ${2:+--order learned}
    done
}
compare true --order gold
compare predicted --order learned
compare baseline
for split in valid test; do
    sacrebleu "$work/corpus/$split.ja" --input "$work"/{true,predicted,baseline}.$split \
        --tokenize none --force --paired-bs --format text
done
