"""Tests the scripts in data_prep/ with a local directory and a loopback HTTP server."""

import gzip
import io
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BIN_DIRECTORY = Path(sys.executable).parent


def run_script(name, *arguments, prepare=True):
    """Run a script. Unless `prepare`, it prints the arguments of `fairseq-reorder` instead."""
    environment = os.environ | {
        "PATH": f"{BIN_DIRECTORY}:{os.environ['PATH']}",
        "no_proxy": "127.0.0.1",
    }
    if not prepare:
        environment["BASH_FUNC_fairseq-reorder%%"] = '() { echo "$@"; }'
    command = [ROOT / "data_prep" / name, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture
def corpus_directory(tmp_path):
    (tmp_path / "the $home").mkdir()
    return tmp_path / "the $home"


@pytest.fixture
def url(corpus_directory):
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=corpus_directory)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "it's here"


def test_scripts_pass_shellcheck():
    scripts = [*ROOT.glob("data_prep/*.sh"), *ROOT.glob("examples/**/*.sh")]
    result = subprocess.run(
        [BIN_DIRECTORY / "shellcheck", "-x", *scripts], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


def test_multi30k_is_downloaded(corpus_directory, url, output_directory):
    for name in ("train", "val", "test_2016_flickr"):
        for language in ("de", "en"):
            (corpus_directory / f"{name}.{language}.gz").write_bytes(
                gzip.compress(f"{name[:3]}, {language}!".encode())
            )
    assert run_script("multi30k.sh", output_directory, "--from", url).returncode == 0
    assert (output_directory / "text/valid.de").read_text() == "val , de !\n"
    assert (output_directory / "text/test.en").read_text() == "tes , en !\n"


def test_failed_download_leaves_no_destination_file(url, output_directory):
    result = run_script("tanaka.sh", output_directory, "--from", url)
    assert result.returncode
    assert "cannot download" in result.stderr
    assert not (output_directory / "download/train.en").exists()


@pytest.mark.parametrize("valid", ["dev", "valid"])
def test_scripts_read_local_directory(corpus_directory, output_directory, valid):
    for name in ("train", valid, "test"):
        (corpus_directory / f"{name}.en").write_text(f"a {name} 't\n")
        (corpus_directory / f"{name}.ja").write_text("猫 で す\n")
    if valid == "dev":
        result = run_script(
            "tanaka.sh", output_directory, "--from", corpus_directory, "--merges", "3"
        )
    else:
        result = run_script(
            "corpus.sh", "en", "ja", corpus_directory, output_directory, "--tokenized"
        )
    assert result.returncode == 0, result.stderr
    assert (output_directory / "text/valid.en").read_text() == f"a {valid} 't\n"


def write_tar_archive(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))


def read_split(output_directory, name):
    return (output_directory / "download/splits" / name).read_text().splitlines()


def test_iwslt_is_filtered_and_split(corpus_directory, url, output_directory):
    talks = "TED.dev2010", "TEDX.dev2012", "TED.tst2010", "TED.tst2011", "TED.tst2012"
    train = "<url>x</url>\n<talkid>1</talkid>\n<keywords>k</keywords>\n<title>Line 1</title>\n"
    lines = "".join(f"Line {number}\n" for number in range(2, 25))
    members = {
        "de-en/train.tags.de-en.de": f"{train}ratio two\n\n{'a ' * 176}\n{lines}Über & 70.\n",
        "de-en/train.tags.de-en.en": f"{train}one\n\n{'a ' * 176}\n{lines}It's | [送你]\n",
    }
    for language in ("de", "en"):
        for number, name in enumerate(talks):
            text = f'<doc>\n<seg id="1"> Talk {number} </seg>\n</doc>\n'
            members[f"de-en/IWSLT14.{name}.de-en.{language}.xml"] = text
    write_tar_archive(corpus_directory / "de-en.tgz", members)
    result = run_script("iwslt14.sh", output_directory, "--from", url, prepare=False)
    assert result.returncode == 0, result.stderr
    assert "24 training pairs, but fairseq's split has 160239" in result.stderr
    expected = [f"line {n}" for n in range(1, 25) if n != 23]
    assert read_split(output_directory, "train.de") == [*expected, "über & 70 ."]
    assert read_split(output_directory, "train.en") == [*expected, "it 's [ 送你 ]"]
    assert read_split(output_directory, "valid.en") == ["line 23"]
    assert f"--validpref {output_directory}/download/splits/valid " in result.stdout
    assert read_split(output_directory, "test.de") == [f"talk {n}" for n in range(5)]
    assert read_split(output_directory, "tst2011.en") == ["talk 3"]


def test_tst2013_is_extracted(corpus_directory, url, output_directory):
    with zipfile.ZipFile(corpus_directory / "de-en.zip", "w") as archive:
        for language in ("de", "en"):
            name = f"de-en/IWSLT17.TED.tst2013.de-en.{language}.xml"
            archive.writestr(name, '<doc>\n<seg id="1"> It’s 2013. </seg>\n</doc>\n')
    assert run_script("iwslt_tst2013.sh", output_directory, "--from", url).returncode == 0
    assert read_split(output_directory, "tst2013.en") == ["it 's 2013 ."]


def test_kyoto_is_extracted(corpus_directory, url, output_directory):
    members = {
        f"kftt-data-1.0/data/orig/kyoto-{name}.{language}": text
        for name in ("train", "dev", "test")
        for language, text in (("en", f"A {name}.\n"), ("ja", "猫です。\n"))
    }
    write_tar_archive(corpus_directory / "kftt-data-1.0.tar.gz", members)
    result = run_script("kyoto.sh", output_directory, "--from", url, prepare=False)
    assert f"-s en -t ja --trainpref {output_directory}/download/splits/train " in result.stdout
    assert read_split(output_directory, "valid.en") == ["A dev."]
    assert read_split(output_directory, "train.ja") == ["猫です。"]


def test_tatoeba_keeps_translations_in_one_split(corpus_directory, url, output_directory):
    rows = [f"Cat {n}.\t{word}{n}\tCC-BY\n" for word in "猫貓" for n in range(1, 62)]
    with zipfile.ZipFile(corpus_directory / "cmn-eng.zip", "w") as archive:
        archive.writestr("cmn.txt", "".join(rows))
    result = run_script("tatoeba.sh", output_directory, "--from", url, prepare=False)
    assert f"-s en -t zh --trainpref {output_directory}/download/splits/train " in result.stdout
    assert read_split(output_directory, "valid.zh") == ["猫30", "貓30"]
    assert read_split(output_directory, "test.en") == ["Cat 60."] * 2
    assert len(read_split(output_directory, "train.en")) == 118
