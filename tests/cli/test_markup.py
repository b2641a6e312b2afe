"""Tests that every command treats tokens that resemble special symbols as ordinary text."""

import pytest
import sacrebleu
from command_table import build_corpus, find_commands_reading
from safetensors.numpy import load_file

MARKUP = "||| @@ word@@ <unk> <pad> </s> <gap> <jb1> & &amp; [4] it's “ ”"
TOKENS = MARKUP.split()
PLAIN_TOKENS = [f"word{index}" for index in range(len(TOKENS))]
STREAM = MARKUP.replace("<gap> <jb1>", "<gap>\\ <jb1>\\")
MONOTONE_LINKS = " ".join(f"{index}-{index}" for index in range(len(TOKENS)))
LEAVES = [f"(NN {token})" for token in TOKENS]


def build_files(tokens):
    """Return the corpus with `tokens` on both sides of line 1, in monotone order."""
    files = build_corpus((" ".join(tokens), " ".join(tokens), MONOTONE_LINKS))
    files["order"][0] = " ".join(map(str, range(len(tokens))))
    return files


def read_array_shapes(path):
    return {name: array.shape for name, array in load_file(path).items()}


@pytest.mark.parametrize("name", find_commands_reading("en", "xx", "trees"))
def test_markup_stays_text(workspace, expected_output, name):
    files = build_files(TOKENS)
    output = workspace.write(files).run(name)
    lines = output.decode(errors="replace").split("\n")
    match name:
        case "tokenize":
            assert "".join(lines[0].split()) == "".join(TOKENS)
        case "align" | "align --model":
            assert lines[0] == MONOTONE_LINKS
        case "streams":
            assert lines[0] == lines[len(files["en"])] == STREAM
        case "operations":
            assert lines[0].split() == ["_TRANS_SLF_"] * len(TOKENS)
        case "prepare":
            assert (workspace.out / "text/train.lex.xx").read_text().split("\n")[0] == STREAM
        case "preorder train":
            model_path = workspace.out.rename(workspace.directory / "model")
            reordered = workspace.run("preorder apply --model", preorderer=model_path).decode()
            assert sorted(reordered.split("\n")[0].split()) == sorted(TOKENS)
        case "preorder apply --model" | "preorder apply --rules" | "preorder apply --trees":
            assert sorted(lines[0].split()) == sorted(TOKENS)
        case "tregex":
            assert lines[: len(TOKENS)] == LEAVES
        case "tsurgeon":
            assert lines[0] == f"(S {' '.join(LEAVES)})"
        case "lm train":  # Each token needs an embedding, as an ordinary word does.
            shapes = read_array_shapes(workspace.out)
            workspace.write(build_files(PLAIN_TOKENS)).run(name)
            assert shapes == read_array_shapes(workspace.out)
        case "lm score" | "evaluate order" | "evaluate rules":
            assert output == workspace.write(build_files(PLAIN_TOKENS)).run(name)
        case "lm rescore":  # The second hypothesis lacks the first token.
            assert lines[0].split() in (TOKENS, TOKENS[1:])
        case "phrase train":  # The two sides differ, so that copying unknown words cannot pass.
            for index, (side, expected) in enumerate([("en", TOKENS), ("xx", PLAIN_TOKENS)]):
                model_path = workspace.directory / f"model{index}"
                workspace.write(files | {side: build_files(PLAIN_TOKENS)[side]})
                workspace.run(name, out=model_path)
                output_path = workspace.directory / f"translation{index}"
                workspace.run(
                    "phrase decode {model} {en} -o {out}", model=model_path, out=output_path
                )
                assert output_path.read_text().split("\n")[0].split() == expected
        case "phrase decode":
            assert sorted(lines[0].split()) == sorted(TOKENS)
        case "translate":
            assert lines[0] and not {"<pad>", "</s>", "<gap>", "<jb1>"} & set(lines[0].split())
            assert lines[1:] == expected_output(name).decode().split("\n")[1:]
        case "evaluate translations":
            bleu = sacrebleu.corpus_bleu(files["hyp"], [files["xx"]]).score
            assert f"{bleu:.1f} BLEU" in lines[0]
        case "show links":
            assert [line.split()[-1] for line in lines[1 : len(TOKENS) + 1]] == TOKENS
        case "show order":
            assert sum(line.endswith(MARKUP) for line in lines) == 2
        case _:
            pytest.fail(f"add a check of the output of `{name}`")
