import gzip
from pathlib import Path

import pytest

from fairseq_reorder.syntax.sentence_reader import read_sentences


def test_parallel_tokenize_and_undo_preserve_line_order(cli):
    text = "".join(f"Line {number}, too.\n" for number in range(2500))
    tokens = cli("tokenize", "-l", "en", "--threads", 3, stdin=text).stdout
    assert tokens == text.replace(",", " ,").replace(".", " .")
    assert cli("tokenize", "-l", "en", "--undo", stdin=tokens).stdout == text


def test_line_count_is_preserved(cli):
    assert cli("tokenize", "-l", "en", stdin="a,\xa0b\rc\n\nd.").stdout == "a , b c\n\nd .\n"


def test_joiners_round_trip(cli):
    text = 'L’enfant voit <x id="1"/>, à 10:30 !\n\n￭ ठीक है।\n'
    tokens = cli("tokenize", "-l", "fra", "--joiners", stdin=text).stdout
    assert tokens == 'L’￭ enfant voit <x␣id="1"/> ￭, à 10:30 !\n\n␛1 ठीक है ￭।\n'
    assert cli("tokenize", "-l", "fra", "--joiners", "--undo", stdin=tokens).stdout == text


def test_unknown_language_code_is_detected_by_script(cli):
    assert cli("tokenize", "-l", "src", stdin="私は学生です。\n").stdout == "私 は 学生 です 。\n"


def test_tokenizer_version_1_has_no_joiners(cli):
    arguments = "tokenize", "-l", "en", "--tokenizer-version", 1
    assert cli(*arguments, stdin="10:30\n").stdout == "10 : 30\n"
    assert "--tokenizer-version 2" in cli(*arguments, "--joiners", fails=True).stderr


@pytest.mark.parametrize("code", ["th", "tha", "tha_Thai", "src"])
def test_raw_input_of_preorder_apply_resolves_the_language(tmp_path, code):
    path = tmp_path / "input"
    path.write_text("ฉันกินข้าว\n")
    assert list(read_sentences(str(path), False, code)) == [["ฉัน", "กิน", "ข้าว"]]


def test_preorder_apply_keeps_tokenizer_version_1_for_a_model_of_release_0_3_0(cli, tmp_path):
    stored = Path(__file__).parents[1] / "preorder/stored/version-1.gz"
    model = tmp_path / "model"
    model.write_bytes(gzip.decompress(stored.read_bytes()))
    output = cli("preorder", "apply", "--raw", "--model", model, stdin="at 10:30\n").stdout
    assert sorted(output.split()) == ["10", "30", ":", "at"]
