import random

import pytest

from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.lm.training import train_model


def generate_toy_pairs(pair_count, seed):
    """Generate `[adjective] noun verb [adjective] noun` with a verb-final literal translation."""
    rng = random.Random(seed)
    columns = [], [], []
    for _ in range(pair_count):
        subject, object_words = (
            [f"a{rng.randrange(4)}"] * rng.randrange(2) + [f"n{rng.randrange(8)}"] for _ in range(2)
        )
        source = [*subject, f"v{rng.randrange(5)}", *object_words]
        order = [index for index in range(len(source)) if index != len(subject)] + [len(subject)]
        columns[0].append(" ".join(source))
        columns[1].append(" ".join(f"T{source[index]}" for index in order))
        columns[2].append(" ".join(f"{i}-{j}" for j, i in enumerate(order)))
    return columns


@pytest.fixture(scope="session")
def generate_pairs():
    return generate_toy_pairs


@pytest.fixture(scope="session")
def small_settings():
    """Settings that train quickly on the toy language."""
    return ModelSettings(
        embedding_width=12, hidden_width=32, noise_samples=20, batch_size=50, epochs=4
    )


@pytest.fixture(scope="session")
def model(small_settings):
    return train_model(*generate_toy_pairs(500, 1), small_settings)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("lm") / "osm.model"
    model.save(path)
    return path


@pytest.fixture
def write_lines(tmp_path):
    def write_lines(name, lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return tmp_path / name

    return write_lines
