"""The seeded split of a corpus."""

import pytest

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.workflow.corpus.splitting import compute_held_out_size, split_corpus


def split_sources(directory, sources, seed=1):
    (directory / "all.en").write_text("".join(f"{source}\n" for source in sources))
    (directory / "all.ko").write_text("".join(f"{index}\n" for index in range(len(sources))))
    counts = split_corpus(directory / "all", "en", "ko", directory, seed)
    indices = {name: list(map(int, read_lines(directory / f"{name}.ko"))) for name in counts}
    for name, count in counts.items():
        assert len(indices[name]) == count
        assert list(read_lines(directory / f"{name}.en")) == [sources[i] for i in indices[name]]
    return indices


def test_split_is_seeded_partition_that_groups_equal_sources(tmp_path):
    sources = [form.format(i) for form in ("Item {}.", "item  {}!") for i in range(400)]
    sources += 200 * ["Yes."] + 5 * [""]
    indices = split_sources(tmp_path, sources)
    assert sorted(index for split in indices.values() for index in split) == list(range(1005))
    for name in ("valid", "test"):
        assert len(indices[name]) == 100
        assert [index + 400 for index in indices[name][:50]] == indices[name][50:]
    assert split_sources(tmp_path, sources) == indices != split_sources(tmp_path, sources, seed=2)


def test_too_few_sources_raise_error(tmp_path):
    with pytest.raises(InputError, match="too few distinct source sentences"):
        split_sources(tmp_path, 50 * ["Yes."])


def test_held_out_size_grows_to_limit():
    assert list(map(compute_held_out_size, [1000, 8000, 20_000, 10**6])) == [100, 500, 1000, 2000]
