import pytest

from fairseq_reorder.text.protected_spans import is_protected
from fairseq_reorder.text.tokenization.joiners import join_tokens, unescape_text
from fairseq_reorder.text.tokenizer import get_cached_tokenizer

SPANS = [
    "https://example.com/a_b?q=1&r=%20#top",
    "http://localhost:8080/",
    "https://en.wikipedia.org/wiki/Tree_(graph_theory)",
    "https://en.wikipedia.org/wiki/Moore's_law",
    "https://ru.wikipedia.org/wiki/Москва",
    "https://example.com/{id}/edit",
    "www.example.co.uk",
    "first.last+tag@mail.example.org",
    "mailto:o'brien@example.ie",
    *["%s", "%d", "%1$s", "%(num)d", "%.2f", "%-10s", "%lld", "%@", "%%", "%PATH%", "%{count}"],
    *["{name}", "{0}", "{}", "{0:.2f}", "{user.name!r}", "{{n}}", "{{ user.name }}", "{{{raw}}}"],
    *["${x}", "${x:-a b}", "{% if x %}"],
    *["<b>", "</b>", "<br />", "<0>", '<x id="1"/>', "<input type=text disabled>", "<!-- a b -->"],
    "<a href=\"https://example.com/?a=1\" title='a > b'>",
]
CONTEXTS = [
    ("en", "{}"),
    ("en", 'See "{}", or ({}).'),
    ("en", "Is it {}? It is {}. and so on"),
    ("fr", "l’{} : «{}»"),
    ("hi", "यह {}।"),
    ("ar", "نعم {}، شكرا"),
    ("ko", "여기{}에서"),
    ("ja", "詳細は{}を参照、{}。"),
    ("zh", "请看{}了解"),
    ("th", "ดูที่{}ครับ"),
]


def find_spans(language, line):
    tokens = get_cached_tokenizer(language, version=2).tokenize_with_joiners(line)
    assert join_tokens(tokens) == line
    return [join_tokens([token]) for token in tokens if is_protected(token)]


@pytest.mark.parametrize("span", SPANS)
def test_span_is_one_token_in_every_script(span):
    for language, context in CONTEXTS:
        assert find_spans(language, context.replace("{}", span)) == [span] * context.count("{}")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%dx%d%%", ["%d", "%d", "%%"]),
        ("2%s", ["%s"]),
        ("%1$s%2$s", ["%1$s", "%2$s"]),
        ("<b>{0}</b>s", ["<b>", "{0}", "</b>"]),
        ("<a@example.com>", ["a@example.com"]),
        ("Wait...a@example.com", ["a@example.com"]),
        ("[a](https://example.com/a).", ["https://example.com/a"]),
        ("<u>https://example.com</u>", ["<u>", "https://example.com", "</u>"]),
    ],
)
def test_adjacent_spans_are_separate(line, expected):
    assert find_spans("en", line) == expected


@pytest.mark.parametrize(
    "line",
    [
        "50% of 20%of 5 % discount, 100%ig, 5 %ige, 50%-os, %50'si, %20'den",
        "a < b and c > d, a<b and c>d, x<3, <<Hallo>> <->",
        "the set {a, b} or { x } costs $5",
        "@user, me@home, 3@4.50, www. and http:// alone",
        "{これは文です} <注>",
    ],
)
def test_prose_has_no_spans(line):
    assert find_spans("en", line) == []


def test_white_space_in_a_span_is_collapsed_and_escaped():
    (token,) = get_cached_tokenizer("en", version=2).tokenise('<x \t id="a\xa0b"/>')
    assert token == '<x␣id="a␣b"/>'
    assert unescape_text(token) == '<x id="a b"/>'


@pytest.mark.parametrize("unit", ["<a b=", '<a b="', "{{", "%(", "a@", "a.", "http://(", "{:"])
def test_unterminated_candidates_in_a_long_line_are_no_spans(unit):
    line = "%s " + unit * (5000 // len(unit))
    assert find_spans("en", line) == ["%s"]
