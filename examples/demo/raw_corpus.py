"""A synthetic corpus of raw English, French and Hindi, with each language's punctuation."""

from random import Random

LANGUAGES = ("en", "fr", "hi")
NOUNS = [
    ("the child", "l’enfant", "बच्चा"),
    ("the tree", "l’arbre", "पेड़"),
    ("the bird", "l’oiseau", "पक्षी"),
    ("the friend", "l’ami", "दोस्त"),
    ("the king", "le roi", "राजा"),
    ("the dog", "le chien", "कुत्ता"),
    ("the horse", "le cheval", "घोड़ा"),
    ("the lion", "le lion", "शेर"),
    ("the poet", "le poète", "कवि"),
    ("the thief", "le voleur", "चोर"),
    ("Ravi", "Ravi", "रवि"),
    ("Mohan", "Mohan", "मोहन"),
    ("Amit", "Amit", "अमित"),
]
VERBS = [
    ("sees", "voit", "देखता"),
    ("calls", "appelle", "बुलाता"),
    ("seeks", "cherche", "खोजता"),
    ("knows", "connaît", "जानता"),
]
# In the last one, only the context tells on which side of a quotation mark the space is.
TEMPLATES = [
    ("{0} {1} {2}.", "{0} {1} {2}.", "{0} {2} को {1} है।"),
    ("Today, {0} {1} {2}!", "Aujourd’hui, {0} {1} {2} !", "आज, {0} {2} को {1} है!"),
    ("At 10:30 {0} {1} {2}.", "À 10:30, {0} {1} {2}.", "10:30 बजे {0} {2} को {1} है।"),
    ('Yes: "{0}" {1} {2}.', "Oui : « {0} » {1} {2}.", 'हाँ: "{0}" {2} को {1} है।'),
]


def format_sentences(template_index, subject, verb, direct_object):
    """Return one sentence in each language, by language code."""
    return {
        language: template.format(*phrases)
        for language, template, *phrases in zip(
            LANGUAGES, TEMPLATES[template_index], subject, verb, direct_object, strict=True
        )
    }


def write_raw_corpus(directory, sizes):
    """Write SPLIT.en, SPLIT.fr and SPLIT.hi with `sizes[SPLIT]` distinct sentences each."""
    rows = [
        format_sentences(index, subject, verb, direct_object)
        for index in range(len(TEMPLATES))
        for subject in NOUNS
        for verb in VERBS
        for direct_object in NOUNS
    ]
    Random(1).shuffle(rows)
    directory.mkdir(parents=True, exist_ok=True)
    for split, size in sizes.items():
        selected, rows = rows[:size], rows[size:]
        for language in LANGUAGES:
            text = "".join(row[language] + "\n" for row in selected)
            (directory / f"{split}.{language}").write_text(text, "utf-8")
