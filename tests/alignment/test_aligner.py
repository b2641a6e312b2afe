"""Tests the word aligner, its model file and the `align` command."""

import gzip
import random
import string
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_reorder.alignment import aligner as aligner_module
from fairseq_reorder.alignment import file_alignment
from fairseq_reorder.alignment.aligner import Aligner, sample_pairs
from fairseq_reorder.alignment.file_alignment import align_files
from fairseq_reorder.alignment.hmm import batching
from fairseq_reorder.alignment.hmm.word_forms import compute_stems
from fairseq_reorder.alignment.links import GoldLinks, check_links, format_links
from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.evaluation.alignment_scores import score_link_files, score_links
from fairseq_reorder.serialization import load_archive, save_archive
from fairseq_reorder.text.ragged import Ragged

STORED_DIRECTORY = Path(__file__).with_name("stored")
WORD_GENERATOR = random.Random(0)
DICTIONARY = [
    tuple("".join(WORD_GENERATOR.choices(string.ascii_lowercase, k=6)) for _ in range(2))
    for _ in range(600)
]


def build_toy_corpus(pair_count, clause_count=2, seed=1):
    """Generate clauses of four words. The target moves word 2 last, and has one extra word."""
    generator = random.Random(seed)
    source, target, links = [], [], []
    for _ in range(pair_count):
        words = generator.sample(DICTIONARY, 4 * clause_count)
        order = [start + i for start in range(0, len(words), 4) for i in (0, 2, 3, 1)]
        translation = [words[i][1] for i in order]
        index = generator.randrange(len(order))
        source.append(" ".join(word for word, _ in words))
        target.append(" ".join([*translation[:index], "um", *translation[index:]]))
        links.append(sorted((i, j + (j >= index)) for j, i in enumerate(order)))
    gold = Ragged.from_rows(links, 2)
    return source, target, GoldLinks(gold, gold)


@pytest.fixture(scope="module")
def corpus():
    return build_toy_corpus(1000)


@pytest.fixture(scope="module")
def aligner(corpus):
    return Aligner.train(*corpus[:2])


@pytest.fixture
def files(corpus, tmp_path):
    for name, lines in zip("st", corpus[:2], strict=True):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
    return tmp_path / "s", tmp_path / "t"


def test_aligns_held_out_pairs(aligner):
    source, target, gold = build_toy_corpus(200, seed=2)
    assert score_links(aligner.align(source, target), gold).aer < 2


def test_trains_on_long_sentences():
    source, target, gold = build_toy_corpus(200, clause_count=30)
    assert score_links(Aligner.train(source, target).align(source, target), gold).aer < 5


@pytest.mark.parametrize(
    ("word", "translation"),
    [
        ("Kyoto", "Kyōto"),
        (DICTIONARY[0][0].upper(), DICTIONARY[0][1]),
        (DICTIONARY[0][0] + "es", DICTIONARY[0][1] + "en"),
    ],
)
def test_aligns_unknown_words_by_identity_case_and_stem(aligner, word, translation):
    other_words = ["first", "second", "third"]
    for position in range(3):
        target = " ".join([*other_words[:position], translation, *other_words[position:]])
        assert [1, position] in aligner.align([f"eins {word} zwei drei"], [target]).tolist()[0]


def test_stems_are_unaccented_prefixes():
    words = ["präsident", "мировой", "征夷大将軍", "１９９９", "\u0301", "¨a"]
    assert compute_stems(words) == ["prasi", "миров", "征夷", "1999", "\u0301", "a"]


def test_model_is_independent_of_thread_count(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "_BATCH_CELL_COUNT", 5000)
    for threads in (1, 3):
        Aligner.train(*corpus[:2], threads=threads).save(tmp_path / str(threads))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


words = st.sampled_from(
    [*DICTIONARY[0], *DICTIONARY[1], "um", "new", "New", "|||", "é", "語", "\0"]
)
lines = st.lists(words, max_size=20).map(" ".join)
corpora = st.lists(st.tuples(lines, lines), max_size=5)


@settings(max_examples=40)
@given(corpora)
def test_alignment_is_independent_of_batch(aligner, pairs):
    batch_links = aligner.align([pair[0] for pair in pairs], [pair[1] for pair in pairs])
    assert batch_links.tolist() == [aligner.align([s], [t]).tolist()[0] for s, t in pairs]


@settings(max_examples=40)
@given(corpora)
def test_small_corpus_yields_valid_links_and_loadable_model(tmp_path_factory, pairs):
    sides = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    path = tmp_path_factory.getbasetemp() / "tiny.model"
    with np.errstate(all="raise"):
        trained = Aligner.train(*sides)
    trained.save(path)
    links = Aligner.load(path).align(*sides)
    check_links(links, *(np.array([len(line.split()) for line in side], int) for side in sides))
    assert links.tolist() == trained.align(*sides).tolist()


def test_saved_vocabularies_are_sorted(corpus, aligner, tmp_path):
    aligner.save(tmp_path / "model")
    arrays = load_archive(tmp_path / "model", "aligner", 1).arrays
    for level in ("stems", "words"):
        forms = arrays[f"{level}.spellings"].tobytes().decode().split()
        assert len(forms) > 100 and forms == sorted(forms)
        rows = Ragged(arrays[f"{level}.targets"], arrays[f"{level}.offsets"]).tolist()
        assert rows == list(map(sorted, rows))
    loaded = Aligner.load(tmp_path / "model")
    assert loaded.align(*corpus[:2]).tolist() == aligner.align(*corpus[:2]).tolist()


def test_aligns_single_word_corpus():
    assert Aligner.train(["Haus"], ["house"]).align(["Haus"], ["house"]).tolist() == [[[0, 0]]]


def test_empty_and_too_long_pairs_yield_empty_rows(aligner, caplog):
    a, x = DICTIONARY[0]
    max_length_pair = [" ".join(side) for side in zip(*(DICTIONARY * 2)[:1000], strict=True)]
    source, target = (
        ["", a, f"{a} " * 1001, a, max_length_pair[0]],
        [x, " ", x, x, max_length_pair[1]],
    )
    links = aligner.align(source, target)
    assert links.tolist()[:4] == [[], [], [], [[0, 0]]]
    assert links.tolist()[4] == [[i, i] for i in range(1000)]
    assert "over 1000 words: 1" in caplog.text


def test_directional_methods_align_each_generated_word_once(aligner):
    a, x = DICTIONARY[0]
    forward = aligner.align([a], [f"{x} {x}"], method="forward")
    reverse = aligner.align([a], [f"{x} {x}"], method="reverse")
    assert (len(forward[0]), len(reverse[0])) == (2, 1)


def test_line_count_mismatch_raises(aligner):
    for function in (Aligner.train, aligner.align):
        with pytest.raises(InputError, match="2 source and 1 target"):
            function(["a", "b"], ["x"])


def test_sample_is_seeded_and_uniform(monkeypatch):
    monkeypatch.setattr(aligner_module, "MAX_TRAINING_PAIRS", 500)
    sample = sample_pairs(iter(range(5000)), seed=1)
    assert sample == sample_pairs(range(5000), seed=1) != sample_pairs(range(5000), seed=2)
    assert len(set(sample)) == 500
    assert np.mean(sample) == pytest.approx(2500, rel=0.1)


@pytest.mark.parametrize("limit", [("PAIRS", 600), ("WORDS", 600 * 17)])
def test_large_corpus_is_sampled_for_training_and_fully_aligned(files, corpus, monkeypatch, limit):
    monkeypatch.setattr(aligner_module, f"MAX_TRAINING_{limit[0]}", limit[1])
    monkeypatch.setattr(file_alignment, "_BLOCK_SIZE", 300)
    monkeypatch.setattr(file_alignment, "_MAX_SPOOL_MEMORY_BYTES", 1000)
    links, gold, first, second = map(files[0].with_name, ["links", "gold", "1", "2"])
    align_files(*files, links, save_model=first, seed=1)
    align_files(*files, links, save_model=second, seed=2)
    gold.write_bytes(format_links(corpus[2].sure))
    assert score_link_files(links, gold).aer < 5
    assert first.read_bytes() != second.read_bytes()


def test_version_1_model_output_is_unchanged():
    source = ["das haus ist klein", "weil Anna das buch liest", "ein kleines boot"]
    target = ["the house is small", "because Anna reads the book", "a small boat"]
    links = Aligner.load(STORED_DIRECTORY / "aligner-1.model").align(source, target)
    assert format_links(links) == b"0-0 1-1 2-2 3-3\n0-0 1-1 2-3 3-4\n0-0 1-1 2-2\n"


@pytest.mark.parametrize(
    "corrupt_array",
    [
        lambda array: array[..., :-7],
        lambda array: array.astype(np.float64),
        lambda array: np.full_like(array, {"f": np.nan, "i": 10**6, "u": 255}[array.dtype.kind]),
    ],
)
def test_corrupt_model_raises_on_load(tmp_path, corrupt_array):
    arrays = load_archive(STORED_DIRECTORY / "aligner-1.model", "aligner", 1).arrays
    for name, array in arrays.items():
        save_archive(tmp_path / "model", "aligner", 1, {}, arrays | {name: corrupt_array(array)})
        with pytest.raises(FormatError, match="corrupt"):
            Aligner.load(tmp_path / "model")


def test_command_reads_both_input_formats_and_reuses_model(cli, files, corpus, aligner):
    expected = format_links(aligner.align(*corpus[:2])).decode()
    model = files[0].with_name("model")
    assert cli("align", *files, "--save-model", model).stdout == expected
    joined = "".join(f"{s} ||| {t}\r\n" for s, t in zip(*corpus[:2], strict=True))
    assert cli("align", "-", stdin=joined).stdout == expected
    edge_case_lines = "\n||| x\na|||b |||\n"
    assert (
        cli("align", "-", "--model", model, stdin=edge_case_lines + joined).stdout
        == "\n" * 3 + expected
    )
    assert "swapped" in cli("align", *files[::-1], "--model", model, fails=True).stderr


@pytest.mark.parametrize("line", ["a b", "a ||| b ||| c", "a|||b"])
def test_joined_line_requires_exactly_one_separator(tmp_path, line):
    (tmp_path / "joined.gz").write_bytes(gzip.compress(f"a ||| b\n{line}\n".encode()))
    with pytest.raises(InputError, match="line 2: expected one"):
        align_files(tmp_path / "joined.gz", None, tmp_path / "links", save_model=tmp_path / "m")
    assert [path.name for path in tmp_path.iterdir()] == ["joined.gz"]


def test_inputs_are_not_overwritten(files):
    with pytest.raises(InputError, match="also an input"):
        align_files(*files, save_model=files[0])


@pytest.mark.parametrize(("source", "max_aer"), [("de", 14), ("ja", 44)])
def test_aer_on_gold_alignments_is_below_threshold(shared, tmp_path, source, max_aer):
    directory = shared / "data" / f"align-{source}en"
    align_files(directory / f"corpus.{source}.gz", directory / "corpus.en.gz", tmp_path / "links")
    assert score_link_files(tmp_path / "links", directory / "gold.align").aer < max_aer
