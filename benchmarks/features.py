"""Defines the command, API call and peer of each feature that `all_commands.py` times."""

import shlex
from collections.abc import Callable
from functools import partial

from inputs import Feature, Inputs, Peer

from fairseq_reorder import api
from fairseq_reorder.lm.file_scoring import tune_on_files
from fairseq_reorder.lm.model import ReorderingModel
from fairseq_reorder.lm.rescoring import Rescorer
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.lm.training import train_model
from fairseq_reorder.plugins.user_dir_path import USER_DIR
from fairseq_reorder.preorder.settings import TrainingSettings
from fairseq_reorder.preorder.training import train_from_files
from fairseq_reorder.syntax.rule_sets import find_rules
from fairseq_reorder.syntax.treebanks import edit_file, search_file
from fairseq_reorder.syntax.tregex.pattern import Pattern
from fairseq_reorder.syntax.tsurgeon.script import Script


def _load_preordering_call(name: str, inputs: Inputs) -> Callable[[], object]:
    preorderer = api.load_preorderer(name if name == "en-ja" else str(inputs / name))
    list(preorderer.reorder(inputs.words[:1000]))  # Starts any workers.
    return lambda: list(preorderer.reorder(inputs.words))


def _load_rescoring_call(inputs: Inputs) -> Callable[[], object]:
    rescorer = Rescorer([ReorderingModel.load(inputs / "lm")], api.Aligner.load(inputs / "aligner"))
    return partial(
        tune_on_files, rescorer, inputs / "text.en", inputs / "nbest", inputs / "text.xx"
    )


def _build_translation_feature(
    system: str, medium_line_count: int, peer: Peer | None = None
) -> Feature:
    return Feature(
        medium_line_count,
        f"{OURS} translate {system} text.en",
        lambda inputs: partial(api.Translator(inputs / system).translate, inputs.source),
        peer,
    )


OURS, ALIGNED = "fairseq-reorder", "text.en text.xx text.align"
SETTINGS = api.Settings(source="en", target="xx", tokenized=True)
PREPARE = "-s en -t xx --trainpref text --validpref ../20/text --testpref text --keep-overlap"
TASK = f"--user-dir {shlex.quote(str(USER_DIR))} --task reorder_translation --num-workers 0"
TRAIN = (
    f"rm -rf saved; fairseq-train data {TASK} --arch reorder_muon --max-epoch 1 --save-dir saved"
)
CHECKPOINT = f"data {TASK} --path saved/checkpoint_last.pt --max-tokens 2000"
SYSTEM_PREPARE = "-s en -t ja --trainpref corpus.tsv --testpref corpus.tsv --keep-overlap"
GENERATE = (
    f"fairseq-generate system-data {TASK} --path baseline/translator.pt -s en -t ja "
    "--max-tokens 2000 --max-len-a 3 --max-len-b 50"
)
ENCODER = "sentence-transformers/LaBSE"
SHEET = f"{OURS} human sheet text.en a=a b=b --key key.json --sample 1000000 -o sheet.csv"
# One model, trained on the whole training text, serves all sizes. Tuning changes its copy.
COPY_PHRASE_MODEL = (
    f"[ -d ../phrases ] || {OURS} phrase train train.en train.xx train.align "
    "--save-dir ../phrases; rm -rf tuned; cp -r ../phrases tuned"
)

# Later features use what earlier ones of the same size wrote.
FEATURES = {
    "tokenize": Feature(
        5000,
        f"{OURS} tokenize -l en text.en",
        lambda inputs: partial(list, map(api.Tokeniser("en").tokenise, inputs.source)),
        Peer("sacremoses", "sacremoses -q -l en tokenize -x <text.en"),
    ),
    "align": Feature(
        5000,
        f"{OURS} align text.en text.xx",
        lambda i: lambda: api.Aligner.train(i.source, i.target).align(i.source, i.target),
        Peer(
            "fast_align",
            r"paste text.en text.xx | sed 's/\t/ ||| /' >joint; fast_align -i joint -d -o -v >f; "
            "fast_align -i joint -d -o -v -r >r; atools -i f -j r -c grow-diag-final-and",
            ("fast_align", "atools"),
        ),
    ),
    "align --encoder": Feature(200, f"{OURS} align text.en text.xx --encoder {ENCODER}"),
    "streams": Feature(
        5000,
        f"{OURS} streams {ALIGNED} --kind osm --out-source s --out-target t",
        lambda i: partial(api.make_streams, i.source, i.target, i.links, "osm"),
    ),
    "operations": Feature(
        5000,
        f"{OURS} operations {ALIGNED}",
        lambda inputs: partial(api.write_operations, *inputs.files, inputs / "operations"),
        Peer(
            "Moses",
            'perl "$(which flipAlignment.perl)" text.align >f; '
            'perl "$(which extract-singletons.perl)" -q text.xx text.en f >s; '
            "generateSequences text.xx text.en f s",
            ("flipAlignment.perl", "extract-singletons.perl", "generateSequences"),
        ),
    ),
    "prepare": Feature(
        2000,
        f"{OURS} prepare {PREPARE} --tokenized --destdir data",
        lambda inputs: partial(api.prepare, SETTINGS, inputs / "again", inputs / "text"),
    ),
    **{
        f"prepare, {name.upper()}": Feature(
            2000,
            f"{OURS} prepare -s en -t ja --trainpref corpus.{name} --tokenized --destdir {name}",
        )
        for name in ("tsv", "jsonl", "tmx")
    },
    "prepare, SentencePiece": Feature(
        2000, f"{OURS} prepare {PREPARE} --tokenized --subwords sentencepiece --destdir pieces"
    ),
    "add-alignments": Feature(
        2000,
        f"{OURS} add-alignments data-bin",
        setup="rm -rf data-bin; fairseq-preprocess -s en -t xx --trainpref text --destdir data-bin",
    ),
    "phrase train": Feature(
        2000, f"{OURS} phrase train {ALIGNED} --save-dir phrases", setup="rm -rf phrases"
    ),
    "phrase tune, one iteration": Feature(
        200, f"{OURS} phrase tune tuned text.en text.xx --iterations 1", setup=COPY_PHRASE_MODEL
    ),
    "phrase decode": Feature(
        200,
        f"{OURS} phrase decode tuned text.en",
        lambda inputs: partial(api.PhraseBasedModel(inputs / "tuned").decode, inputs.words),
        setup=COPY_PHRASE_MODEL,
    ),
    "preorder train, one epoch": Feature(
        2000,
        f"{OURS} preorder train text.en text.align --epochs 1 --save-model model",
        lambda i: partial(train_from_files, *i.files[::2], TrainingSettings(epochs=1)),
    ),
    "preorder train --encoder, one epoch": Feature(
        200,
        f"{OURS} preorder train text.en text.align --epochs 1 --save-model m --encoder {ENCODER}",
    ),
    "preorder apply --model": Feature(
        2000,
        f"{OURS} preorder apply text.en --model learned/preorderer.model",
        partial(_load_preordering_call, "learned/preorderer.model"),
    ),
    "preorder apply --rules": Feature(
        1000,
        f"{OURS} preorder apply text.en --rules en-ja",
        partial(_load_preordering_call, "en-ja"),
    ),
    "tregex": Feature(
        5000,
        f"{OURS} tregex 'VP < (/^VB/ $+ NP)' trees",
        lambda inputs: partial(list, search_file(Pattern("VP < (/^VB/ $+ NP)"), inputs / "trees")),
    ),
    "tsurgeon": Feature(
        5000,
        f"{OURS} tsurgeon en-ja trees",
        lambda i: partial(list, map(str, edit_file(Script.load(find_rules("en-ja")), i / "trees"))),
    ),
    "lm train, one epoch": Feature(
        500,
        f"{OURS} lm train {ALIGNED} --kind osm --epochs 1 --save-model lm",
        lambda i: partial(train_model, i.source, i.target, i.links, ModelSettings(epochs=1)),
    ),
    "lm score": Feature(
        500,
        f"{OURS} lm score {ALIGNED} --model lm",
        lambda i: partial(ReorderingModel.load(i / "lm").score, i.source, i.target, i.links),
    ),
    "lm rescore, 10-best": Feature(
        500,
        f"{OURS} lm rescore text.en nbest --model lm --aligner aligner "
        "--valid text.en nbest text.xx",
        _load_rescoring_call,
    ),
    "evaluate translations": Feature(
        1000,
        f"{OURS} evaluate translations text.xx a b --tokenized",
        lambda inputs: partial(
            api.compare_translations,
            inputs.target,
            [api.System(name, [run]) for name, run in zip("ab", inputs.perturbed, strict=True)],
            api.TranslationScorer(tokenized=True),
        ),
        Peer(
            "sacreBLEU", "sacrebleu text.xx -i a b -m bleu chrf ter --paired-bs -tok none -f text"
        ),
    ),
    "evaluate links": Feature(
        5000,
        f"{OURS} evaluate links text.align text.align",
        lambda i: lambda: api.score_links(api.parse_links(i.links), api.parse_gold_links(i.links)),
    ),
    "evaluate order": Feature(
        5000,
        f"{OURS} evaluate order text.en text.align order",
        lambda i: (
            lambda: api.score_orders(
                api.target_ranks(api.parse_links(i.links), list(map(len, i.words)))
            )
        ),
    ),
    "evaluate rules": Feature(1000, f"{OURS} evaluate rules text.en text.align --rules en-ja"),
    "human sheet": Feature(5000, SHEET, setup="rm -f sheet.csv key.json"),
    "human score": Feature(
        5000,
        f"{OURS} human score key.json judged.csv",
        setup=f"rm -f sheet.csv key.json; {SHEET}; sed '2,$s/$/A/' sheet.csv >judged.csv",
    ),
    "show": Feature(5000, f"{OURS} show links {ALIGNED} -o plot.html"),
    "translate, baseline": _build_translation_feature(
        "baseline",
        200,
        Peer(
            "fairseq-interactive",
            f"fairseq-interactive baseline {TASK} --path baseline/translator.pt --input text.en "
            "--buffer-size 2000 --max-tokens 2000",
        ),
    ),
    "translate, learned": _build_translation_feature("learned", 200),
    "translate, osm": _build_translation_feature("osm", 200),
    "translate, ensemble of two": Feature(
        200,
        f"{OURS} translate baseline text.en --ensemble second",
        lambda i: partial(api.Translator([i / "baseline", i / "second"]).translate, i.source),
        setup="rm -rf second; cp -rL baseline second",
    ),
    "fairseq-train, one epoch": Feature(
        2000,
        TRAIN,
        peer=Peer(
            "upstream task",
            TRAIN.replace("reorder_translation", "translation --required-batch-size-multiple 1")
            .replace("reorder_muon", "reorder_small")
            .replace("saved", "upstream"),
        ),
    ),
    "fairseq-validate": Feature(2000, f"fairseq-validate {CHECKPOINT} --valid-subset test"),
    "fairseq-generate": Feature(
        200,
        GENERATE,
        peer=Peer(
            "upstream task",
            GENERATE.replace("reorder_translation", "translation --required-batch-size-multiple 1"),
        ),
        setup=f"{OURS} prepare {SYSTEM_PREPARE} --vocabulary-from baseline --destdir system-data",
    ),
    "run, 20 updates": Feature(
        200,
        "echo '{source: en, target: xx, systems: [baseline], max_updates: 20, data: {train: text, "
        f"valid: ../20/text, test: ../20/text, tokenized: true, keep_overlap: true}}}}' "
        f"| {OURS} run - --out run$$",
    ),
}
