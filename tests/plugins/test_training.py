"""Architecture recipes, resumed training, gradient clipping and the preordered dataset."""

import pytest
import torch


def parse_training_flags(*flags):
    from fairseq import options

    import fairseq_reorder.plugins.registry  # noqa: F401

    return options.parse_args_and_arch(options.get_training_parser(), ["data", *map(str, flags)])


def test_lstm_recipe_matches_paper():
    args = parse_training_flags("--task", "preordering", "--arch", "reorder_lstm")
    assert (args.encoder_layers, args.decoder_layers, args.decoder_hidden_size) == (2, 2, 500)
    assert (args.optimizer, args.lr, args.lr_shrink) == ("sgd", [1.0], 0.5)
    assert (args.dropout, args.max_epoch) == (0.3, 20)


def test_flags_override_an_architecture_and_its_recipe():
    args = parse_training_flags(
        "--arch", "reorder_iwslt", "--encoder-layers", 3, "--lr", 0.1, "--max-update", 9
    )
    assert (args.encoder_layers, args.decoder_layers, args.lr) == (3, 6, [0.1])
    assert (args.max_update, args.max_epoch) == (9, 0)


def test_other_architectures_keep_upstream_defaults():
    assert parse_training_flags("--arch", "transformer").optimizer is None


def test_transformer_architectures_use_upstream_model():
    parse_training_flags("--arch", "reorder_small")
    from fairseq.models import ARCH_MODEL_NAME_REGISTRY as MODELS

    assert MODELS["reorder_small"] == MODELS["reorder_iwslt"] == "transformer"


@pytest.mark.parametrize("criterion", ["cross_entropy", "label_smoothed_cross_entropy"])
def test_training_resumes(synthetic_corpus, run_fairseq, tmp_path, criterion):
    flags = "--task", "reorder_translation", "--stream", "lexreo", "--tags", "target"
    flags += "--criterion", criterion, "--save-dir", tmp_path
    for updates in (2, 4):
        run_fairseq(
            "train",
            synthetic_corpus.data,
            *synthetic_corpus.tiny_model_flags,
            *flags,
            "--max-update",
            updates,
        )
    state = torch.load(tmp_path / "checkpoint_last.pt", weights_only=True)
    assert state["optimizer_history"][-1]["num_updates"] == 4


def test_training_with_data_loader_worker_prints_no_warnings(
    synthetic_corpus, run_fairseq_subprocess
):
    flags = "--task reorder_translation --max-update 2 --no-save --num-workers 1"
    log = run_fairseq_subprocess(
        "train", synthetic_corpus.data, *synthetic_corpus.tiny_model_flags, *flags.split()
    )
    assert "done training" in log.stdout
    assert log.stderr == ""


def test_cpu_gradients_are_clipped_on_cpu_when_gpu_is_visible(monkeypatch):
    parse_training_flags("--arch", "reorder_small")
    from fairseq.utils import clip_grad_norm_

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    weights = [torch.zeros(1), torch.zeros(1)]
    weights[0].grad, weights[1].grad = torch.tensor([3.0]), torch.tensor([4.0])
    assert clip_grad_norm_(weights, 1).item() == 5
    assert [weight.grad.item() for weight in weights] == pytest.approx([0.6, 0.8])


def test_preordered_dataset_permutes_words_and_does_not_tag_insertions(synthetic_corpus):
    from fairseq_reorder.data.manifest import open_prepared_dataset
    from fairseq_reorder.data.order_encoding import encode_reordering
    from fairseq_reorder.plugins.datasets.dictionary import WordDictionary
    from fairseq_reorder.plugins.datasets.preordered_dataset import PreorderedDataset
    from fairseq_reorder.preorder.protocol import Reordering

    dictionary = WordDictionary(open_prepared_dataset(synthetic_corpus.data)[1], lowercase=False)
    sources = dictionary.encode_sentences([["owlish", "猫s", "<gap>"], [], ["fox"]])
    inserted = []
    reorderings = [Reordering([0, 2, 1], [(1, "wa")]), Reordering([]), Reordering([0], [(0, "ga")])]
    orders = [encode_reordering(reordering, inserted) for reordering in reorderings]
    dataset = PreorderedDataset(sources, orders, inserted, "osm", dictionary)
    expected = ["owlish wa <gap> <gap>\\ <jb1> 猫s", "", "ga fox"]
    assert [dictionary.string(dataset[row]) for row in range(3)] == expected
    assert [dictionary.string(item) for item in dataset.to_tensors()] == expected
    assert dataset.sizes.tolist() == [len(item) for item in dataset.to_tensors()]
