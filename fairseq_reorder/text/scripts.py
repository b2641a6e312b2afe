"""Code point ranges of scripts, as the contents of a regular expression's character class.

They are explicit because stored joiner marks depend on them: a Unicode update must not change them.
"""

KANA = "\u3041-\u30ff\u31f0-\u31ff\uff66-\uff9f"
HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
HANGUL = "\u1100-\u11ff\u3131-\u318e\uac00-\ud7a3"
THAI = "\u0e00-\u0e7f"
LAO = "\u0e80-\u0eff"
KHMER = "\u1780-\u17ff"
MYANMAR = "\u1000-\u109f"
TIBETAN = "\u0f00-\u0fff"

# With radicals, CJK punctuation, Bopomofo and full-width forms.
CJK = f"{HAN}{KANA}\u2e80-\u2fdf\u3001-\u303f\u3105-\u312f\uff01-\uff65"
SOUTHEAST_ASIAN = THAI + LAO + KHMER + MYANMAR
UNSPACED = CJK + SOUTHEAST_ASIAN + TIBETAN  # Written without spaces between words.
