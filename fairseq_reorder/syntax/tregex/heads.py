"""Find the head child of a phrase with the head rules of Collins (1999), appendix A."""

from fairseq_reorder.syntax.trees import Node, get_basic_category

_PUNCTUATION = frozenset(["''", "``", "-LRB-", "-RRB-", ".", ":", ","])

# For each category: the side where the search starts, and child categories by priority.
_PREFERENCES = {
    "ADJP": ("left", "NNS QP NN $ ADVP JJ VBN VBG ADJP JJR NP JJS DT FW RBR RBS SBAR RB"),
    "ADVP": ("right", "RB RBR RBS FW ADVP TO CD JJR JJ IN NP JJS NN"),
    "CONJP": ("right", "CC RB IN"),
    "FRAG": ("right", ""),
    "LST": ("right", "LS :"),
    "NAC": ("left", "NN NNS NNP NNPS NP NAC EX $ CD QP PRP VBG JJ JJS JJR ADJP FW"),
    "PP": ("right", "IN TO VBG VBN RP FW"),
    "PRT": ("right", "RP"),
    "QP": ("left", "$ IN NNS NN JJ RB DT CD NCD QP JJR JJS"),
    "ROOT": ("left", "S SQ SINV SBARQ FRAG"),
    "RRC": ("right", "VP NP ADVP ADJP PP"),
    "S": ("left", "TO IN VP S SBAR ADJP UCP NP"),
    "SBAR": ("left", "WHNP WHPP WHADVP WHADJP IN DT S SQ SINV SBAR FRAG"),
    "SBARQ": ("left", "SQ S SINV SBARQ FRAG"),
    "SINV": ("left", "VBZ VBD VBP VB MD VP S SINV ADJP NP"),
    "SQ": ("left", "VBZ VBD VBP VB MD VP SQ"),
    "UCP": ("right", ""),
    "VP": ("left", "TO VBD VBN MD VBZ VB VBG VBP VP ADJP NN NNS NP"),
    "WHADJP": ("left", "CC WRB JJ ADJP"),
    "WHADVP": ("right", "CC WRB"),
    "WHNP": ("left", "WDT WP WP$ WHADJP WHPP WHNP"),
    "WHPP": ("right", "IN TO FW"),
}
# In a noun phrase, each search selects the first child that has any of its categories.
_NOUN_SEARCHES = [
    ("right", {"NN", "NNP", "NNPS", "NNS", "NML", "NX", "POS", "JJR"}),
    ("left", {"NP"}),
    ("right", {"$", "ADJP", "PRN"}),
    ("right", {"CD"}),
    ("right", {"JJ", "JJS", "RB", "QP"}),
]


def find_head_child(node: Node) -> Node | None:
    """Return the head child of `node`, or None if `node` is a leaf."""
    if len(node.children) < 2:
        return node.children[0] if node.children else None
    categories = [get_basic_category(child.label) for child in node.children]
    head_index = _find_head_index(get_basic_category(node.label), categories)
    # In a coordination, the first conjunct is the head.
    if head_index >= 2 and categories[head_index - 1] in ("CC", "CONJP"):
        preceding_indices = (
            index
            for index in range(head_index - 2, -1, -1)
            if categories[index] not in _PUNCTUATION
        )
        head_index = next(preceding_indices, head_index)
    return node.children[head_index]


def _find_head_index(parent_category: str, categories: list[str]) -> int:
    index_ranges = {"left": range(len(categories)), "right": range(len(categories) - 1, -1, -1)}
    if parent_category in ("NP", "NML"):
        direction, searches = "right", _NOUN_SEARCHES
    else:
        direction, preferred = _PREFERENCES.get(parent_category, ("left", ""))
        searches = [(direction, {category}) for category in preferred.split()]
    matches = (
        index
        for search_direction, accepted in searches
        for index in index_ranges[search_direction]
        if categories[index] in accepted
    )
    return next(matches, index_ranges[direction][0])
