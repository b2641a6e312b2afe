"""Map tokens one-to-one to their Penn Treebank forms, which only parsers and rules receive."""

import html
import re
from collections.abc import Sequence

BRACKETS = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}

_TREEBANK_FORMS = BRACKETS | {
    "“": "``",
    "”": "''",
    "‘": "`",
    "—": "--",
    "–": "--",
    "…": "...",
    "@-@": "-",
    "i": "I",
    "cannot": "can",
}
_UNSPLIT_NEGATION = re.compile(r"(?i)(do|does|did|is|are|was|were|has|have|had|\w+ld|must)n't")
_MAX_TOKEN_LENGTH = 50


def convert_to_treebank_tokens(words: Sequence[str]) -> list[str]:
    """Return the Penn Treebank form of each token in the nonempty sentence `words`."""
    tokens: list[str] = []
    in_quotes = False
    for word in words:
        if not word.isalnum():
            word = html.unescape(word) if word[0] == "&" and ";" in word else word
            word = "".join(word.split()).replace("’", "'") or "-"
            if word == '"' or (word == "''" and "``" not in words):
                word = "''" if in_quotes else "``"
                in_quotes = not in_quotes
            elif word.lower() == "'t" and tokens and tokens[-1][-1] in "nN":
                # Moses tokenizes "don't" as "don 't", and the Penn Treebank as "do n't".
                tokens[-1] = tokens[-1][:-1] or tokens[-1]
                word = "n't"
            elif negation_match := _UNSPLIT_NEGATION.fullmatch(word):
                word = negation_match[1]
            elif word.lower() in ("can't", "won't"):
                word = "can" if word[0] in "cC" else "will"
            elif len(word) > 1:
                word = word.replace("(", "-").replace(")", "-").replace("\0", "-")
        tokens.append(_TREEBANK_FORMS.get(word, word)[:_MAX_TOKEN_LENGTH])
    # The models were trained on cased text.
    if tokens[0].islower():
        tokens[0] = tokens[0].capitalize()
    return tokens
