"""Assigns each word its most frequent tag, so that decoding needs no tagger."""

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.ngram.counting import group_pairs
from fairseq_reorder.lm.ngram.estimation import compact_vocabulary
from fairseq_reorder.lm.word_classes import WordClasses
from fairseq_reorder.syntax.parsers.models import find_spacy_model
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath, get_display_name, read_blocks
from fairseq_reorder.text.vocabulary import Vocabulary

_UNUSED_COMPONENTS = ["parser", "ner", "lemmatizer", "senter"]
_OCCURRENCES_PER_WORD = 3
_BATCH_SIZE = 32


def read_word_tags(text_path: StrPath, tags_path: StrPath) -> WordClasses:
    """Read tokenized text and a parallel file with one tag for each word.

    Raises `InputError` if the files differ in a line's token count, or have no word.
    """
    vocabulary, labels = Vocabulary(), Vocabulary()
    word_blocks, tag_blocks = [Ragged.from_rows([])], [Ragged.from_rows([])]
    for first_line, (lines, tag_lines) in read_blocks(text_path, tags_path, tokenized=1):
        words, tags = vocabulary.encode(lines), labels.encode(tag_lines)
        for row in np.flatnonzero(words.lengths != tags.lengths).tolist():
            raise InputError(
                f"{get_display_name(tags_path)}, line {first_line + row}: {len(tags[row])} tags "
                f"for the {len(words[row])} words of {get_display_name(text_path)}"
            )
        word_blocks.append(words)
        tag_blocks.append(tags)
    tag_ids = Ragged.concatenate(tag_blocks).values
    return select_frequent_tags(Ragged.concatenate(word_blocks), vocabulary, tag_ids, labels)


def tag_words(sentences: Ragged, vocabulary: Vocabulary, spacy_model: str) -> WordClasses:
    """Tag the sentences that contain a word's first three occurrences with `spacy_model`.

    Raises `InputError` if the model is not installed or assigns no tags.
    """
    model_name = find_spacy_model(spacy_model)
    import spacy
    from spacy.tokens import Doc
    from thinc.api import use_ops

    with use_ops("numpy", use_blis=False):
        pipeline = spacy.load(model_name, exclude=_UNUSED_COMPONENTS)
    occurrences = group_pairs(sentences.values, sentences.values).members
    positions = occurrences.values[occurrences.compute_positions().values < _OCCURRENCES_PER_WORD]
    sample = sentences.take(np.unique(sentences.compute_row_indices()[positions]))
    words = vocabulary.get_words()
    documents = (Doc(pipeline.vocab, [words[word] for word in row.tolist()]) for row in sample)
    tag_lines = [
        " ".join("_".join((token.tag_ or token.pos_).split()) for token in document)
        for document in pipeline.pipe(documents, batch_size=_BATCH_SIZE)
    ]
    labels = Vocabulary()
    tag_ids = labels.encode(tag_lines).values
    if len(tag_ids) != len(sample.values):
        raise InputError(f"spaCy's model {spacy_model} does not assign a tag to every word")
    return select_frequent_tags(sample, vocabulary, tag_ids, labels)


def select_frequent_tags(
    sentences: Ragged, vocabulary: Vocabulary, tag_ids: np.ndarray, labels: Vocabulary
) -> WordClasses:
    """Return each word's most frequent tag. `tag_ids` is parallel to `sentences.values`."""
    if not len(tag_ids):
        raise InputError("cannot learn tags from a text without words")
    sentences, words = compact_vocabulary(sentences, vocabulary)
    groups = group_pairs(sentences.values, tag_ids)
    ranking = np.lexsort((-groups.members.lengths, groups.first))
    best_tags = groups.second[ranking[np.searchsorted(groups.first, np.arange(len(words)))]]
    return WordClasses.from_assignments(words, labels, best_tags, np.bincount(sentences.values))
