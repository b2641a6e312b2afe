"""The same sentence pairs in every corpus format."""

import csv
import io
import json
from xml.sax.saxutils import escape

PAIRS = [
    ("Hi", "안녕"),
    ('"Run," he said.', '"뛰어," 그가 말했다.'),
    ("Tom & Mary <3 cats; really.", "톰과 메리는 고양이를 좋아한다."),
    ("It is &amp; here.", "여기에 있다."),
]
ESCAPED_PAIRS = [(escape(english), escape(korean)) for english, korean in PAIRS]


def format_table(rows, **options):
    csv.writer(buffer := io.StringIO(), **options).writerows(rows)
    return buffer.getvalue()


def format_tmx(units, doctype=""):
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items())
        + "</tu>\n"
        for unit in units
    )
    return f'<?xml version="1.0"?>{doctype}<tmx version="1.4"><header/><body>{body}</body></tmx>'


def format_xliff(units):
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">'
        f'<file source-language="en-US" target-language="ko"><body>{units}</body></file></xliff>'
    )


def format_segments(pairs, side):
    return "".join(f'<seg id="{i}">{pair[side]}</seg>\n' for i, pair in enumerate(pairs, 1))


PO_HEADER = 'msgid ""\nmsgstr "Language: ko_KR\\n"\n\n'
CORPORA = {
    "kor.txt": "".join(f"{en}\t{ko}\tCC-BY 2.0 #{i}\n" for i, (en, ko) in enumerate(PAIRS)),
    "quoted.tsv": format_table([("Korean", "English"), *(p[::-1] for p in PAIRS)], delimiter="\t"),
    "plain.csv": format_table(PAIRS),
    "roles.csv": format_table([("id", "source", "target"), *((7, *p) for p in PAIRS)]),
    "title.csv": format_table([["My corpus"], [], ("a", "b"), *PAIRS, ("", "")], delimiter=";"),
    "flat.jsonl": "\n".join(json.dumps({"n": 1, "src": en, "tgt": ko}) for en, ko in PAIRS),
    "hub.json": "\n".join(json.dumps({"translation": {"ko": ko, "en": en}}) for en, ko in PAIRS),
    "memory.tmx": format_tmx(
        [{"en": "x"}, *({"ko-KR": ko, "de": "x", "EN-us": en} for en, ko in ESCAPED_PAIRS)]
    ),
    "one.xlf": format_xliff(
        "".join(
            f"<trans-unit><source>{en}</source><target>{ko}</target></trans-unit>"
            for en, ko in ESCAPED_PAIRS
        )
        + '<trans-unit><source>a</source><target state="needs-translation">a</target></trans-unit>'
        + "<trans-unit><source>a</source><alt-trans><target>b</target></alt-trans></trans-unit>"
    ),
    "two.xml": '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="ko">'
    + "".join(
        f"<file><unit><segment><source>{en}</source><target>{ko}</target></segment></unit></file>"
        for en, ko in ESCAPED_PAIRS
    )
    + "</xliff>",
    "messages.po": PO_HEADER
    + "".join(
        f"msgid {json.dumps(en)}\nmsgstr {json.dumps(ko, ensure_ascii=False)}\n\n"
        for en, ko in PAIRS
    )
    + '#, fuzzy\nmsgid "a"\nmsgstr "b"\n\nmsgid "c"\nmsgstr ""\n\n#~ msgid "d"\n#~ msgstr "e"\n',
    "wmt.xml": f'<dataset><doc id="d"><src lang="en"><p>{format_segments(ESCAPED_PAIRS, 0)}</p>'
    f'</src><ref lang="ko" translator="B">{format_segments(ESCAPED_PAIRS, 0)}</ref>'
    f'<ref lang="ko" translator="A">{format_segments(ESCAPED_PAIRS, 1)}</ref></doc></dataset>',
}


def format_sgml(side):
    segments = format_segments(ESCAPED_PAIRS, side)
    return f'<refset setid="s">\n<DOC docid="d">\n<p>\n{segments}</p>\n</DOC>\n</refset>\n'


def format_iwslt(side):
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<mteval>\n{format_sgml(side)}</mteval>\n'


def format_plain(side):
    return "".join(f"{pair[side]}\n" for pair in PAIRS)


# The formats with one file for each language, by the extension that follows the language code.
SIDE_FORMATTERS = {"": format_plain, ".sgm": format_sgml, ".SGM": format_sgml, ".xml": format_iwslt}
