"""Generation flags whose output has more to check than that it changes."""

import flag_fixtures
import pytest
from flag_cases import PREORDERING, TRANSFORMER, TRANSLATION
from flag_fixtures import get_lines

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.escaping import is_tag_token

BASELINE = f"{TRANSLATION} --path {{baseline}} --max-len-b 12"
TWO_STAGES = (
    f"{TRANSLATION} --path {{stage2}} --preorderer {{stage1}} --preorderer-beam 1 --max-len-b 12"
)
ALIGNED_SYSTEMS = [
    BASELINE,
    f"{TRANSLATION} --path {{baseline}} --score-reference",
    f"{TRANSLATION} --path {{lstm}} --max-len-b 12",
    f"{TWO_STAGES} --coverage 0.2",
    f"{PREORDERING} --path {{stage1}} --free-running --max-len-b 12",
]


@pytest.fixture(scope="module")
def raw_data(workspace):
    corpus = workspace.copy_corpus(lambda text: text.replace(" .", "."))
    return workspace.prepare_dataset("raw", corpus, tokenized=False)


@pytest.fixture(scope="module")
def raw_baseline(workspace, raw_data):
    checkpoint = workspace.train_once(f"{TRANSLATION} {flag_fixtures.BRIEF_TRAINING}", raw_data)
    return f"{TRANSLATION} --path {checkpoint}"


def test_raw_dataset_prints_tokens_and_detokenized_text(workspace, raw_data, raw_baseline):
    output = workspace.run("generate", f"{raw_baseline} --score-reference", raw_data)
    references = (workspace.root / "test.xx").read_text()
    assert get_lines(output, "H") == references.splitlines()
    assert get_lines(output, "D") == references.replace(" .", ".").splitlines()


def test_alignment_links_a_copied_word_to_its_source(workspace, raw_data, raw_baseline):
    url = "https://example.com/a_b?q=1"
    flags = f"{raw_baseline} --max-len-b 12 --print-alignment"
    output = workspace.translate(flags, [f"the fox sees {url} and the owl."], raw_data)
    source, target, links = (get_lines(output, kind)[0].split() for kind in "SHA")
    assert len(links) == len(target)
    assert f"{source.index(url)}-{target.index(url)}" in links


def test_raw_constraint_is_tokenized(workspace, raw_data, raw_baseline):
    word = (workspace.root / "train.xx").read_text().split()[0]
    flags = f"{raw_baseline} --max-len-b 12 --constraints"
    output = workspace.translate(flags, [f"the fox sees the owl.\t{word}."], raw_data)
    assert get_lines(output, "C") == [f"{word} ."]
    assert f"{word}." in get_lines(output, "D")[0]
    with pytest.raises(InputError, match="not in the dictionary"):
        workspace.translate(flags, ["the fox\tŁódź"], raw_data)


@pytest.mark.parametrize("system", ALIGNED_SYSTEMS)
def test_alignment_indexes_the_printed_tokens_in_any_batch(workspace, system):
    flags = f"{system} --gen-subset valid --beam 2 --print-alignment"
    hard = workspace.run("generate", flags)
    soft = workspace.run("generate", f"{flags} soft --batch-size 1")
    rows = zip(*(get_lines(hard, kind) for kind in "SHA"), get_lines(soft, "A"), strict=True)
    for source_line, target_line, links, matrix in rows:
        source, target = source_line.split(), target_line.split()
        weights = [list(map(float, row.split(","))) for row in matrix.split()]
        assert [len(row) for row in weights] == [len(source)] * len(target)
        assert [sum(row) for row in weights] == pytest.approx([1] * len(target), abs=1e-4)
        pairs = [tuple(map(int, link.split("-"))) for link in links.split()]
        assert [j for _, j in pairs] == [
            j for j, token in enumerate(target) if not is_tag_token(token)
        ]
        words = [i for i, token in enumerate(source) if not is_tag_token(token)]
        for i, j in pairs:
            assert i in words
            assert weights[j][i] == pytest.approx(max(weights[j][k] for k in words), abs=1e-5)


def test_interactive_alignment_covers_empty_lines_and_unknown_words(workspace):
    lines = ["the 猫 sees the owl .", "", "fox"]
    output = workspace.translate(f"{BASELINE} --print-alignment --batch-size 9", lines)
    link_counts = [len(line.split()) for line in get_lines(output, "A")]
    assert link_counts == [len(line.split()) for line in get_lines(output, "H")]
    assert link_counts[1] == 0


@pytest.mark.parametrize("mode", ["ordered", "unordered"])
def test_constraints_appear_in_the_translation(workspace, mode):
    words = (workspace.root / "train.xx").read_text().split()[:2]
    lines = ["the fox sees the owl .\t" + "\t".join(words), "the owl sees the fox .", ""]
    output = workspace.translate(f"{BASELINE} --constraints {mode} --batch-size 9", lines)
    constrained, unconstrained, empty = get_lines(output, "D")
    assert all(word in constrained for word in words)
    assert (bool(unconstrained), empty) == (True, "")


def test_constraint_outside_the_dictionary_is_rejected(workspace):
    with pytest.raises(InputError, match="not in the dictionary"):
        workspace.translate(f"{BASELINE} --constraints", ["the fox\t猫"])


def test_constraint_longer_than_the_length_limit_is_reported(workspace):
    with pytest.raises(InputError, match="within the length limit"):
        workspace.translate(f"{BASELINE} --constraints", ["the fox\t" + "fox " * 20])


def test_prefix_may_be_empty_or_outside_the_dictionary(workspace):
    corpus = workspace.copy_corpus()
    (corpus / "test.en").write_text("an unseen fox .\nan unseen owl .\n")
    (corpus / "test.xx").write_text("猫 犬 .\n\n")
    (corpus / "test.align").write_text("0-0\n\n")
    data = workspace.prepare_dataset("prefixes", corpus)
    output = workspace.run("generate", f"{BASELINE} --prefix-size 2", data)
    assert get_lines(output, "H")[0].startswith("猫 犬")


def test_minimum_length_may_exceed_the_default_length_limit(workspace):
    output = workspace.translate(f"{TRANSLATION} --path {{baseline}} --min-len 70 --beam 1", ["a"])
    assert len(get_lines(output, "P")[0].split()) > 70


def test_shards_partition_the_split(workspace):
    flags = f"{BASELINE} --beam 1 --batch-size 5 --num-shards 2 --shard-id"
    shards = [get_lines(workspace.run("generate", f"{flags} {index}"), "S") for index in (0, 1)]
    assert sorted(shards[0] + shards[1]) == sorted(
        (workspace.root / "test.en").read_text().splitlines()
    )


def test_results_path_receives_the_output(workspace, tmp_path):
    workspace.run("generate", f"{BASELINE} --beam 1 --results-path {tmp_path}")
    assert len(get_lines((tmp_path / "generate-test.txt").read_text(), "D")) == 12


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--path {stage1} --temperature 2", "--temperature requires --free-running"),
        ("--path {stage1} --max-len-b 5", "--max-len-b requires --free-running"),
        ("--path {stage1} --diverse-beam-groups 5", "groups requires --free-running"),
        ("--path {pairs} --fp16", "runs in float32"),
        ("--path {pairs} --nbest 2", "--nbest has no effect on the pair scorer"),
    ],
)
def test_permutation_search_rejects_other_search_flags(workspace, flags, message):
    with pytest.raises(InputError, match=message):
        workspace.run("generate", f"{PREORDERING} {flags}")


@pytest.mark.parametrize("precision", ["--fp16", "--bf16"])
def test_stage_one_outputs_permutations_in_half_precision(workspace, precision):
    output = workspace.run("generate", f"{PREORDERING} --path {{stage1}} --beam 1 {precision}")
    for source, stream in zip(get_lines(output, "S"), get_lines(output, "H"), strict=True):
        assert sorted(source.split()) == sorted(t for t in stream.split() if not is_tag_token(t))


def test_tokenizer_applies_to_a_tokenized_dataset_only(workspace, raw_data):
    output = workspace.translate(f"{BASELINE} --tokenizer moses", ["the fox sees the owl."])
    assert get_lines(output, "S") == ["the fox sees the owl ."]
    with pytest.raises(InputError, match="--tokenizer requires a dataset from `prepare --token"):
        workspace.run("generate", f"{BASELINE} --tokenizer moses", raw_data)
    with pytest.raises(InputError, match="--eval-bleu-detok requires a dataset"):
        workspace.train(
            f"{TRANSLATION} {TRANSFORMER} --eval-bleu --eval-bleu-detok moses", raw_data
        )


@pytest.mark.parametrize("flags", ["--scoring sacrebleu", "--sacrebleu", "--remove-bpe"])
def test_japanese_reference_scores_100_against_itself(workspace, japanese_system, flags):
    data, checkpoint = japanese_system
    flags += f" {TRANSLATION} --path {checkpoint} --score-reference"
    assert "BLEU = 100.00" in workspace.run("generate", flags, data)


@pytest.fixture(scope="module")
def japanese_system(workspace, tmp_path_factory):
    pytest.importorskip("MeCab")
    corpus = tmp_path_factory.mktemp("japanese")
    for split in ("train", "valid", "test"):
        (corpus / f"{split}.en").write_text("I read books.\nThe cat sleeps.\n" * 9)
        (corpus / f"{split}.ja").write_text("私は本を読みます。\n猫が寝ています。\n" * 9)
    data = workspace.prepare_dataset("ja", corpus, target="ja", tokenized=False, align_suffix=None)
    return data, workspace.train(f"{TRANSLATION} {TRANSFORMER}", data)


@pytest.mark.parametrize("has_stage_one", [False, True])
def test_hub_interface_matches_interactive(workspace, raw_data, has_stage_one):
    from fairseq.models.transformer import TransformerModel

    training = flag_fixtures.BRIEF_TRAINING + " --stream osm" * has_stage_one
    checkpoint = workspace.train_once(f"{TRANSLATION} {training}", raw_data)
    overrides = {}
    if has_stage_one:
        overrides["preorderer"] = str(workspace.train(f"{PREORDERING} {training}", raw_data))
    lines = (workspace.root / "test.en").read_text().replace(" .", ".").splitlines()[:3]
    lines += ["", "the fox sees 猫."]
    flags = "".join(f" --{name} {value}" for name, value in overrides.items())
    flags += " --max-len-b 12"
    output = workspace.translate(f"{TRANSLATION} --path {checkpoint}{flags}", lines, raw_data)

    model = TransformerModel.from_pretrained(
        str(checkpoint.parent),
        checkpoint.name,
        str(raw_data),
        user_dir=str(flag_fixtures.USER_DIRECTORY),
        max_len_b=12,
        **overrides,
    )
    assert [model.src_dict.string(model.encode(line)) for line in lines] == get_lines(output, "S")
    assert model.translate(lines) == get_lines(output, "D")
    assert model.translate(lines[0]) == get_lines(output, "D")[0]
    assert model.translate([]) == []
    with pytest.raises(InputError, match="--unkpen is not supported"):
        model.translate(lines, unkpen=1)
    with pytest.raises(InputError, match="is for language models"):
        model.score(lines[0])
