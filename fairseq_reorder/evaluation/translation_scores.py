"""Translation metrics: BLEU, chrF, TER, RIBES and the word F-measure.

Each metric is a function of sufficient statistics that are summed over sentences, so a bootstrap
resample costs one sum. The tokenizers are sacreBLEU's. The statistics are computed by the kernels
in `metrics`, and the tests check that the scores equal sacreBLEU's.
"""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER

from fairseq_reorder.errors import InputError, MissingExtraError
from fairseq_reorder.evaluation.metrics import ribes
from fairseq_reorder.evaluation.metrics.sentence_statistics import (
    WORD_ORDERS,
    EncodedText,
    compute_character_f_score,
    compute_run_statistics,
    count_bleu_ngrams,
    divide_or_zero,
)
from fairseq_reorder.evaluation.records import WHITESPACE_CHRF
from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.text.format_detection import check_plain_text
from fairseq_reorder.text.languages import UNDETERMINED, normalize_language_code, resolve_language
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.reader import check_line_lengths, is_unsegmented
from fairseq_reorder.text.tokenizer import Segmentation
from fairseq_reorder.text.vocabulary import Vocabulary

# Columns of a sentence's statistics. BLEU's come first, so BLEU also accepts a truncated array.
MATCH_COLUMNS, NGRAM_COLUMNS, REFERENCE_LENGTH_COLUMN = slice(0, 4), slice(4, 8), 8
BLEU_COLUMNS = 9
_EDITS, _TER_REFERENCE_LENGTH, _RIBES, _SENTENCES, _WORD_MATCHES, _WORD_COUNT = range(9, 15)
_CHRF = slice(15, 33)  # Matches, hypothesis n-grams and reference n-grams of each order.
_WHITESPACE_CHRF = slice(33, 51)  # Present only for `_PHRASE_SPACED_LANGUAGES`.

# Spaces separate phrases in these languages. They matter to readers, but BLEU ignores them.
_PHRASE_SPACED_LANGUAGES = ("km", "lo", "my", "th")

# sacreBLEU's language-specific tokenizers, and characters for other unsegmented scripts.
_TOKENIZERS = {"ja": "ja-mecab", "ko": "ko-mecab", "zh": "zh"}
_TOKENIZERS |= dict.fromkeys(["bo", *_PHRASE_SPACED_LANGUAGES], "char")

Metric = Callable[[np.ndarray], np.ndarray]  # Maps (..., statistics) to scores out of 100.


def compute_brevity_penalty(counts: np.ndarray) -> np.ndarray:
    """Compute BLEU's brevity penalty, from 0 to 1, from the sufficient statistics `counts`."""
    hypothesis_length, reference_length = (
        counts[..., NGRAM_COLUMNS.start],
        counts[..., REFERENCE_LENGTH_COLUMN],
    )
    return np.where(
        hypothesis_length < reference_length,
        np.exp(1 - divide_or_zero(reference_length, hypothesis_length)) * (hypothesis_length > 0),
        1,
    )


def compute_bleu(counts: np.ndarray) -> np.ndarray:
    """Compute BLEU with exponential smoothing from the sufficient statistics `counts`."""
    matches, ngrams = counts[..., MATCH_COLUMNS], counts[..., NGRAM_COLUMNS]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    precision = divide_or_zero(smoothed, ngrams).prod(axis=-1) ** (1 / WORD_ORDERS)
    return 100 * compute_brevity_penalty(counts) * precision * (matches[..., 0] > 0)


def compute_chrf(counts: np.ndarray) -> np.ndarray:
    """Compute chrF2 from the sufficient statistics `counts`."""
    return compute_character_f_score(counts[..., _CHRF])


def compute_whitespace_chrf(counts: np.ndarray) -> np.ndarray:
    """Compute chrF with spaces as characters, as `sacrebleu --chrf-whitespace` does."""
    return compute_character_f_score(counts[..., _WHITESPACE_CHRF])


def compute_ter(counts: np.ndarray) -> np.ndarray:
    """Compute the translation edit rate from the sufficient statistics `counts`."""
    edits, reference_length = counts[..., _EDITS], counts[..., _TER_REFERENCE_LENGTH]
    return 100 * np.where(reference_length > 0, divide_or_zero(edits, reference_length), edits > 0)


def compute_ribes(counts: np.ndarray) -> np.ndarray:
    """Compute the mean sentence-level RIBES from the sufficient statistics `counts`."""
    return 100 * divide_or_zero(counts[..., _RIBES], counts[..., _SENTENCES])


def compute_word_f(counts: np.ndarray) -> np.ndarray:
    """Compute the unigram F-measure from the sufficient statistics `counts`."""
    return 100 * divide_or_zero(2 * counts[..., _WORD_MATCHES], counts[..., _WORD_COUNT])


METRICS: dict[str, Metric] = {
    "BLEU": compute_bleu,
    "chrF": compute_chrf,
    "TER": compute_ter,
    "RIBES": compute_ribes,
    "word F": compute_word_f,
}


def resolve_scoring_language(code: str, references: Sequence[str]) -> str:
    """Return the normalized language `code`, or the language detected in `references`.

    An empty `code` keeps sacreBLEU's default tokenizer for text with spaces between words.
    """
    language = resolve_language(code, references)
    if code or language in _PHRASE_SPACED_LANGUAGES or is_unsegmented(references):
        return language
    return UNDETERMINED


class TranslationScorer:
    """Tokenize translations and compute the sufficient statistics of every metric.

    `language` is the target language, which selects the tokenizer. `tokenized` disables
    tokenization, and `segmentation="characters"` scores Japanese without MeCab. Raises
    `MissingExtraError` if the tokenizer is not installed.
    """

    def __init__(
        self,
        language: str = "",
        *,
        tokenized: bool = False,
        lowercase: bool = False,
        segmentation: Segmentation = "words",
    ) -> None:
        code = normalize_language_code(language) or UNDETERMINED
        name = "none" if tokenized else _TOKENIZERS.get(code, "13a")
        if name == "ja-mecab" and segmentation == "characters":
            name = "char"
        try:
            self._bleu = BLEU(lowercase=lowercase, tokenize=name, references=[[""]])
        except RuntimeError:
            raise MissingExtraError(f"Scoring with the {name} tokenizer", code) from None
        self.tokenizer_name = name
        self._lowercase = lowercase
        self._scores_spaces = not tokenized and code in _PHRASE_SPACED_LANGUAGES
        # By default TER splits at spaces, so an unsegmented sentence would be a single token.
        self._ter_uses_bleu_tokens = name not in ("none", "13a")

    @property
    def metrics(self) -> dict[str, Metric]:
        """The metrics that apply to the result of `compute_statistics`, by name."""
        return METRICS | ({WHITESPACE_CHRF: compute_whitespace_chrf} if self._scores_spaces else {})

    @property
    def signatures(self) -> dict[str, str]:
        """The signature of each metric with one reference, by name."""
        return self.get_signatures(1)

    def get_signatures(self, reference_count: int) -> dict[str, str]:
        """Return the signature of each metric, by name. A variable `reference_count` is -1.

        `impl` identifies this package, whose kernels compute the scores. `version` is that of
        sacreBLEU, which provides the tokenizers and the metric definitions.
        """
        tokenizer = self._bleu.tokenizer_signature
        ter_signature = TER(references=[[""]]).get_signature()
        if self._ter_uses_bleu_tokens:
            ter_signature.update("tok", f"{tokenizer}+tercom")
        token_fields = f"nrefs:1|case:{'lc' if self._lowercase else 'mixed'}|tok:{tokenizer}"
        signatures = {
            "BLEU": str(self._bleu.get_signature()),
            "chrF": self._get_chrf_signature(whitespace=False),
            "TER": str(ter_signature),
            "RIBES": f"{token_fields}|alpha:{ribes.ALPHA}|beta:{ribes.BETA}|def:ntt-1.03",
            "word F": token_fields,
        }
        if self._scores_spaces:
            signatures[WHITESPACE_CHRF] = self._get_chrf_signature(whitespace=True)
        implementation = f"impl:fairseq-reorder-{version('fairseq-reorder')}"
        references = f"nrefs:{'var' if reference_count == -1 else reference_count}"
        return {
            name: f"{fields.replace('nrefs:1', references)}|{implementation}"
            for name, fields in signatures.items()
        }

    def _get_chrf_signature(self, *, whitespace: bool) -> str:
        metric = CHRF(lowercase=self._lowercase, whitespace=whitespace, references=[[""]])
        return str(metric.get_signature())

    def check_text(self, lines: Sequence[str], name: str) -> None:
        """Raise `InputError` if `lines` are too long, not plain text, or need another tokenizer.

        `name` identifies the text in the error message.
        """
        check_line_lengths(lines, name)
        check_plain_text(lines, name)
        if not self._ter_uses_bleu_tokens and is_unsegmented(lines):
            raise InputError(
                f"{name} appears to be unsegmented Japanese or Chinese. "
                "Pass --language ja (or zh), without --tokenized."
            )

    def compute_statistics(
        self,
        references: Sequence[str],
        runs: Iterable[Sequence[str]],
        threads: int | None = None,
        *,
        extra_references: Sequence[Sequence[str]] = (),
    ) -> np.ndarray:
        """Compute the statistics of each list of hypotheses in `runs` against `references`.

        Each of `extra_references` is a further translation of the whole test set. The result has
        shape (runs, sentences, statistics).
        """
        vocabulary = Vocabulary()
        encoded_references = [
            self._encode_text(lines, vocabulary) for lines in (references, *extra_references)
        ]
        with ThreadPoolExecutor(get_core_count(threads)) as pool:
            futures = [
                pool.submit(
                    compute_run_statistics, self._encode_text(run, vocabulary), encoded_references
                )
                for run in runs
            ]
            return np.stack([future.result() for future in futures])

    def _tokenize(self, line: str) -> str:
        tokenizer = self._bleu.tokenizer
        if self._bleu.tokenizer_signature == "13a":
            # No 13a rule spans a space, and tokenizing word by word increases cache hits.
            return " ".join(map(tokenizer, line.split()))
        return tokenizer(line.rstrip().replace("\0", "\1"))  # MeCab stops at a null character.

    def _encode_text(self, lines: Sequence[str], vocabulary: Vocabulary) -> EncodedText:
        lines = [unicodedata.normalize("NFC", line) for line in lines]
        if self._lowercase:
            lines = [line.lower() for line in lines]
        words = list(map(self._tokenize, lines))
        separators = ["", " "] if self._scores_spaces else [""]
        return EncodedText(
            vocabulary.encode(words),
            vocabulary.encode(
                [line.lower() for line in (words if self._ter_uses_bleu_tokens else lines)]
            ),
            [_encode_characters(lines, separator) for separator in separators],
        )


def _encode_characters(lines: Sequence[str], separator: str) -> Ragged:
    """Encode each line as code points, replacing each whitespace sequence with `separator`."""
    lines = [separator.join(line.split()) for line in lines]
    code_points = np.frombuffer("".join(lines).encode("utf-32-le"), "<i4").astype(np.int32)
    return Ragged(code_points, compute_offsets(list(map(len, lines))))


def compute_bleu_statistics(hypotheses: Ragged, references: Ragged) -> np.ndarray:
    """Compute BLEU's sufficient statistics, with shape (sentences, `BLEU_COLUMNS`).

    They also suffice for `compute_brevity_penalty`. Raises `InputError` if the sentence counts
    differ.
    """
    return count_bleu_ngrams(hypotheses, [references])
