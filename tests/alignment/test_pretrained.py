"""Tests word alignment with a pretrained encoder, mostly on tiny randomly initialized ones."""

import json
import random
import shutil
import string
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from fairseq_reorder.alignment.aligner import Aligner
from fairseq_reorder.alignment.file_alignment import align_files
from fairseq_reorder.alignment.links import format_links, parse_links
from fairseq_reorder.alignment.pretrained.calibration import Calibration
from fairseq_reorder.alignment.pretrained.encoder import WordEncoder
from fairseq_reorder.alignment.pretrained.quantization import Int8Linear
from fairseq_reorder.alignment.pretrained.reference import RECOMMENDED_ENCODER, EncoderReference
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.errors import FormatError, InputError, MissingExtraError
from fairseq_reorder.serialization import load_archive, save_archive
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import read_lines

STORED_DIRECTORY = Path(__file__).with_name("stored")
WORD_GENERATOR = random.Random(0)
DICTIONARY = [
    tuple("".join(WORD_GENERATOR.choices(string.ascii_lowercase, k=6)) for _ in range(2))
    for _ in range(150)
]
SPECIAL_TOKENS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]


def save_tiny_encoder(directory, *, knows_translations=True, model_type="bert"):
    """Save a random encoder. With `knows_translations`, translations have equal embeddings."""
    import tokenizers
    import transformers

    tokens = [*SPECIAL_TOKENS, *(word for entry in DICTIONARY for word in entry), "##s"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizers.BertWordPieceTokenizer(vocabulary).save(str(directory / "tokenizer.json"))
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=len(tokens),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=24,
        pad_token_id=1,
    )
    torch.manual_seed(1)
    model = transformers.AutoModel.from_config(config)
    embeddings = model.get_input_embeddings().weight.data.mul_(5)
    if knows_translations:
        embeddings[5:-1:2] = embeddings[4:-1:2]
    model.save_pretrained(directory)
    return directory


def build_corpus(pair_count, length=8, seed=1):
    """Return sources, their shuffled word-for-word translations, and the true links."""
    generator = random.Random(seed)
    source, target, links = [], [], []
    for _ in range(pair_count):
        entries = generator.sample(DICTIONARY, length)
        order = generator.sample(range(length), length)
        source.append(" ".join(word for word, _ in entries))
        target.append(" ".join(entries[i][1] for i in order))
        links.append(sorted([i, j] for j, i in enumerate(order)))
    return source, target, links


def compute_f1(links, expected):
    actual_set, expected_set = (
        {(row, *link) for row, row_links in enumerate(rows) for link in row_links}
        for rows in (links.tolist(), expected)
    )
    return 2 * len(actual_set & expected_set) / (len(actual_set) + len(expected_set))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def aligner(encoder):
    return Aligner.train(*build_corpus(20)[:2], encoder=encoder)


@pytest.mark.parametrize("applies_gelu", [False, True])
def test_int8_linear_approximates_float32(applies_gelu):
    torch.manual_seed(1)
    linear = torch.nn.Linear(100, 37).requires_grad_(False)
    inputs = torch.randn(3, 5, 100) * torch.logspace(-2, 2, 5)[:, None]
    inputs[0, 0] = 0
    expected = linear(inputs)
    tolerance = 0.02 * expected.abs().amax(dim=2, keepdim=True) + 1e-3
    if applies_gelu:
        expected = torch.nn.functional.gelu(expected)
    assert ((Int8Linear(linear, applies_gelu)(inputs) - expected).abs() <= tolerance).all()


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "xlm-roberta"])
def test_word_embeddings_are_subword_means_of_selected_layer(tmp_path, model_type):
    import transformers

    save_tiny_encoder(tmp_path, model_type=model_type)
    line = f"{DICTIONARY[0][0]}s \u200b {DICTIONARY[1][0]} [SEP]"
    actual = WordEncoder(EncoderReference(str(tmp_path), layer=1)).embed_words([line])[0]
    ids = torch.tensor([[0, 4, 4 + 2 * len(DICTIONARY), 6, 3, 3, 3, 2]])
    model = transformers.AutoModel.from_pretrained(tmp_path)
    states = model(ids, output_hidden_states=True).hidden_states[1][0].detach().numpy()
    expected = [states[1:3].mean(0), np.zeros(32), states[3], states[4:7].mean(0)]
    np.testing.assert_allclose(actual, expected, atol=0.05)


def test_encoder_aligns_corpus_too_small_for_hmm(aligner):
    source, target, expected = build_corpus(20)
    assert compute_f1(Aligner.train(source, target).align(source, target), expected) < 0.6
    assert compute_f1(aligner.align(source, target), expected) > 0.9


def test_uninformative_encoder_does_not_degrade_hmm(tmp_path):
    source, target, expected = build_corpus(300)
    encoder = save_tiny_encoder(tmp_path, knows_translations=False)
    plain, combined = (
        compute_f1(Aligner.train(source, target, encoder=name).align(source, target), expected)
        for name in (None, encoder)
    )
    assert combined > plain - 0.01 > 0.9


def test_calibration_scale_grows_with_separation():
    generator = np.random.default_rng(1)
    noise = generator.normal(0, 0.1, (1000, 8, 8)).astype(np.float32)
    links = Ragged.from_rows([[(i, i) for i in range(8)]] * len(noise), 2)
    uninformative, informative = (
        Calibration.estimate(list(noise + gap * np.eye(8)), links) for gap in (0, 0.4)
    )
    assert uninformative.scale < 1
    assert informative == pytest.approx((30, 0.16), rel=0.03)


def test_all_words_beyond_position_limit_are_embedded(encoder):
    (source,), (target,), (expected,) = build_corpus(1, length=70, seed=2)
    embeddings = WordEncoder(EncoderReference(str(encoder))).embed_words([source, target])
    nearest_targets = (embeddings[0] @ embeddings[1].T).argmax(axis=1)
    assert nearest_targets.tolist() == [j for _, j in expected]


def test_alignment_is_independent_of_other_pairs_and_threads(aligner):
    source, target, _ = build_corpus(30, seed=3)
    source[3], target[5], source[7], source[9] = "", " ", "a " * 1001, "\u200b"
    links = aligner.align(source, target, threads=2).tolist()
    separate = [aligner.align([s], [t], threads=1)[0] for s, t in zip(source, target, strict=True)]
    assert links == [row.tolist() for row in separate]
    assert [links[row] for row in (3, 5, 7)] == [[], [], []]


@pytest.mark.parametrize("lines", [[], [""], ["a"]])
def test_degenerate_corpus_is_aligned(encoder, lines):
    links = Aligner.train(lines, lines, encoder=encoder).align(lines, lines)
    assert links.tolist() == [[[0, 0]] if line else [] for line in lines]


def test_large_corpus_encodes_only_sample_and_benefits_from_it(encoder, tmp_path, monkeypatch):
    source, target, expected = build_corpus(60)
    encoded_lines, embed_words = [], WordEncoder.embed_words

    def record_lines(self, lines, threads):
        encoded_lines.extend(lines)
        return embed_words(self, lines, threads)

    monkeypatch.setattr(WordEncoder, "embed_words", record_lines)
    corpus, output = tmp_path / "corpus", tmp_path / "links"
    corpus.write_text("".join(f"{s} ||| {t}\n" for s, t in zip(source, target, strict=True)))
    align_files(corpus, output=output, encoder=encoder, encoder_pairs=30)
    assert len(encoded_lines) == 2 * 30
    rows = np.flatnonzero([line not in encoded_lines for line in source])
    sampled, plain = (
        compute_f1(links.take(rows), [expected[row] for row in rows])
        for links in (
            parse_links(list(read_lines(output))),
            Aligner.train(source, target).align(source, target),
        )
    )
    assert 1 - sampled < (1 - plain) / 2


def test_saved_model_names_and_verifies_its_encoder(aligner, encoder, tmp_path):
    source, target, _ = build_corpus(10, seed=4)
    aligner.save(tmp_path / "model")
    loaded = Aligner.load(tmp_path / "model")
    assert loaded.encoder == (str(encoder), aligner.encoder.revision, 1)
    assert loaded.align(source, target).tolist() == aligner.align(source, target).tolist()
    other_encoder = save_tiny_encoder(tmp_path, knows_translations=False)
    with pytest.raises(InputError, match=f"trained with {aligner.encoder.revision[:12]}"):
        Aligner.load(tmp_path / "model", encoder=other_encoder).align(source, target)


def test_stored_model_gives_same_output():
    aligner = Aligner.load(
        STORED_DIRECTORY / "aligner-2.model", encoder=STORED_DIRECTORY / "encoder"
    )
    links = aligner.align(*build_corpus(2, length=5, seed=5)[:2])
    assert format_links(links) == b"0-1 1-0 2-3 3-2 4-4\n0-2 1-1 2-3 3-4 4-0\n"


@pytest.mark.parametrize("key", ["encoder", "calibration"])
@pytest.mark.parametrize("value", [None, {}, {"scale": float("nan"), "threshold": 0}])
def test_corrupt_metadata_raises_on_load(tmp_path, key, value):
    _, metadata, arrays = load_archive(STORED_DIRECTORY / "aligner-2.model", "aligner", 2)
    save_archive(tmp_path / "model", "aligner", 2, metadata | {key: value}, arrays)
    with pytest.raises(FormatError, match="corrupt"):
        Aligner.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", "truncated", "cannot load the encoder"),
        ("tokenizer.json", "{}", "cannot load the encoder"),
        ("config.json", {"model_type": "custom", "auto_map": {"AutoModel": "a.B"}}, "model_type"),
        ("config.json", {"num_hidden_layers": 6}, "its weights lack encoder.layer.2"),
    ],
)
def test_invalid_encoder_directory_raises(encoder, tmp_path, file_name, content, message):
    path = shutil.copytree(encoder, tmp_path / "encoder") / file_name
    if isinstance(content, dict):
        content = json.dumps(json.loads(path.read_text()) | content)
    path.unlink()
    if content:
        path.write_text(content)
    with pytest.raises(InputError, match=message):
        Aligner.train(["a"], ["b"], encoder=path.parent)


def test_invalid_options_raise(encoder):
    with pytest.raises(InputError, match="from 1 to 2, got 3"):
        Aligner.train(["a"], ["b"], encoder=encoder, encoder_layer=3)
    with pytest.raises(InputError, match="require --encoder"):
        align_files("corpus", encoder_pairs=5)
    with pytest.raises(InputError, match="trained without an encoder"):
        Aligner.load(STORED_DIRECTORY / "aligner-1.model", encoder=encoder)


def test_missing_extra_is_reported(encoder, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(MissingExtraError, match=r"fairseq-reorder\[encoder\]"):
        Aligner.train(["a"], ["b"], encoder=encoder)


def test_prepare_aligns_all_splits_and_records_encoder(encoder, tmp_path):
    from fairseq_reorder.workflow.prepare.pipeline import prepare

    corpora = {"train": build_corpus(20), "valid": build_corpus(10, seed=6)}
    for split, (source, target, _) in corpora.items():
        (tmp_path / f"{split}.de").write_text("\n".join(source))
        (tmp_path / f"{split}.en").write_text("\n".join(target))
    settings = Settings(source="de", target="en", tokenized=True, encoder=str(encoder))
    manifest = prepare(settings, tmp_path / "data", tmp_path / "train", tmp_path / "valid")
    layout = manifest.build_layout(tmp_path / "data")
    for split, (*_, expected) in corpora.items():
        links = parse_links(list(read_lines(layout.get_alignment_path(split))))
        assert compute_f1(links, expected) > 0.9
    assert manifest.encoder["name"] == str(encoder)
    assert Aligner.load(layout.aligner_path).encoder is None


@pytest.mark.full
def test_recommended_encoder_aligns_real_text(cli, shared, tmp_path):
    rows = [line.split("\t") for line in read_lines(shared / "data/align-xlwa/et.dev.tsv.gz")]
    corpus = "".join(f"{source} ||| {target}\n" for source, target, _ in rows)
    arguments = "--encoder", RECOMMENDED_ENCODER, "--save-model", tmp_path / "model"
    output = cli("align", "-", *arguments, stdin=corpus).stdout
    gold = parse_links([row[2] for row in rows]).tolist()
    assert compute_f1(parse_links(output.splitlines()), gold) > 0.8
    assert cli("align", "-", "--model", tmp_path / "model", stdin=corpus).stdout == output
