"""Tests of splitting a paragraph into sentences, and of joining sentences."""

import pytest

from fairseq_reorder.text.tokenization.sentences import join_sentences, split_paragraph


@pytest.mark.parametrize(
    ("language", "expected"),
    [  # `|` marks a boundary.
        ("en", ""),
        ("en", "  "),
        ("en", "It rains. |Does it? |Yes! |No. |I see."),
        ("en", "Dr. Li met J. K. Smith at 3.30 p.m. on Jan. 5. |The U.S. Army paid approx. 5."),
        ("en", 'He said "Go. Now!" and left. |"Why?" Tom asked. |"It is late." |We left.'),
        ("en", "She said 'Don't go. Stay here.' |It's Tom's. |The boys' dog barks."),
        ("en", "It works (see below. It is short). |Yahoo! is a name. |Well... I agree."),
        ("en", "1. Open the file. |🍣🍣 Eat it. |Thanks! 🍣"),
        ("en", "See https://example.org/a?B=1!C. |Write to A.B@example.org. |%s is {a.B}."),
        ("en", '<b>One. Two.</b> |<a title="Go. Now">Three</a>. |<i>Four.</i>'),
        ("de", "Am 3. Mai kam z. B. Dr. Müller. |Er sagte „Gut. Danke.“ |Dann ging er."),
        ("fr", "M. Dupont dit « Oui. Merci. » |Il part ? |Oui."),
        ("ru", "А. С. Пушкин родился в Москве. |Он поэт."),
        ("ja", "雨だ。|「行く。来る。」と言った。|はい！|3.5円です。"),
        ("zh", "下雨了。|他说：“走吧。快点！”然后走了。|好吗？|好。"),
        ("ko", "네. |잘 가요. |언제 와요?"),
        ("hi", "यह घर है। |डॉ. राम आए।|वह गया।"),
        ("ar", "هل أنت هنا؟ |نعم. |شكرا."),
        ("ur", "وہ آیا۔ |ہم گئے۔"),
        ("und", "Mr. Li came. |We left."),
    ],
)
def test_split_paragraph(language, expected):
    assert split_paragraph(expected.replace("|", ""), language) == expected.split("|")


@pytest.mark.parametrize(
    ("language", "sentences", "expected"),
    [
        ("en", ["Yes.", "", "No."], "Yes. No."),
        ("th", ["ใช่", "ไม่"], "ใช่ ไม่"),
        ("ja", ["はい。", "Tomだ。"], "はい。Tomだ。"),
        ("zh", ["好。", "OK.", "Tom来了。"], "好。OK. Tom来了。"),
    ],
)
def test_join_sentences(language, sentences, expected):
    assert join_sentences(sentences, language) == expected
