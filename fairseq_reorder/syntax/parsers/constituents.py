"""Convert dependency parses to constituency trees in the style of the Penn Treebank."""

from fairseq_reorder.syntax.parsers.dependencies import Dependencies
from fairseq_reorder.syntax.trees import Node

_FINITE = frozenset(["VBD", "VBZ", "VBP", "MD"])
_VERBS = _FINITE | {"VB", "VBG", "VBN"}
_SUBJECTS = frozenset(["nsubj", "nsubjpass", "csubj", "csubjpass", "expl"])
_AUXILIARIES = frozenset(["aux", "auxpass"])
_WH_TAGS = frozenset(["WDT", "WP", "WP$", "WRB"])
_NOUN_MODIFIERS = frozenset(
    ["det", "predet", "amod", "compound", "nummod", "nmod", "quantmod", "poss", "case"]
)
# A word with one of these labels projects a phrase only if it has dependents.
_NONPROJECTING_LABELS = _NOUN_MODIFIERS | _AUXILIARIES | {"punct", "cc", "preconj", "mark", "neg"}
_NOMINAL = frozenset(
    ["nsubj", "nsubjpass", "expl", "dobj", "pobj", "attr", "appos", "npadvmod", "poss"]
)
_PREPOSITIONAL = frozenset(["prep", "agent"])
_CATEGORY_BY_TAG = {
    **dict.fromkeys(["JJ", "JJR", "JJS"], "ADJP"),
    **dict.fromkeys(["RB", "RBR", "RBS", "WRB", "RP"], "ADVP"),
    **dict.fromkeys(["IN", "TO"], "PP"),
    "UH": "INTJ",
}
_CATEGORY_BY_LABEL = {"prt": "PRT", "acomp": "ADJP", "intj": "INTJ", "cc": "CONJP", "amod": "ADJP"}


def convert_to_constituents(parse: Dependencies) -> Node:
    """Return a constituency tree whose leaves are the words of `parse`, in order."""
    builder = _TreeBuilder(parse)
    return Node("ROOT", builder.build_phrases(parse.roots))


class _TreeBuilder:
    def __init__(self, parse: Dependencies) -> None:
        self._parse = parse
        self._tags, self._labels = parse.tags, parse.labels
        self._left, self._right = parse.left, parse.right
        self._preterminals = [
            Node(tag, [Node(word, [])]) for word, tag in zip(parse.words, parse.tags, strict=True)
        ]

    def build_phrases(self, heads: list[int]) -> list[Node]:
        return [self._build_phrase(head) for head in heads]

    def _build_phrase(self, head: int) -> Node:
        label = self._labels[head]
        if label in _NONPROJECTING_LABELS and not (self._left[head] or self._right[head]):
            return self._preterminals[head]
        left, right, words = self._left[head], self._right[head], self._parse.words
        if left and right and (words[left[0]], words[right[-1]]) == ("``", "''"):
            opening_quote, closing_quote = (
                self._build_phrase(left.pop(0)),
                self._build_phrase(right.pop()),
            )
            node = self._build_phrase(head)
            return Node(
                node.label if label not in _NONPROJECTING_LABELS else "NP",
                [opening_quote, node, closing_quote],
            )
        final_punctuation: list[Node] = []
        is_clause = self._is_clause(head)
        if is_clause or self._parse.heads[head] == head:
            while right and self._labels[right[-1]] == "punct":
                final_punctuation.insert(0, self._build_phrase(right.pop()))
        node = self._build_clause(head) if is_clause else self._build_nonclausal_phrase(head)
        if not final_punctuation:
            return node
        if node.label in ("S", "SQ", "SINV", "SBARQ", "SBAR", "VP"):
            return Node(node.label, node.children + final_punctuation)
        return Node("FRAG", [node, *final_punctuation])

    def _is_clause(self, head: int) -> bool:
        label = self._labels[head]
        if self._tags[head] in _VERBS:
            if label == "conj" and not self._find_subjects(head):
                return self._is_clause(self._parse.heads[head])
            if label not in _NOUN_MODIFIERS and label not in _PREPOSITIONAL and label != "acomp":
                return True
        labels = self._labels
        return any(
            labels[word] in _SUBJECTS or labels[word] in _AUXILIARIES for word in self._left[head]
        )

    def _find_subjects(self, head: int) -> list[int]:
        labels = self._labels
        return [word for word in self._left[head] + self._right[head] if labels[word] in _SUBJECTS]

    def _get_category(self, head: int) -> str:
        label, tag = self._labels[head], self._tags[head]
        if label in _NOMINAL:
            return "NP"
        if label in _PREPOSITIONAL or any(
            self._labels[dependent] == "pobj" for dependent in self._right[head]
        ):
            return "PP"
        if label == "nummod" or any(
            self._labels[dependent] == "quantmod" for dependent in self._left[head]
        ):
            return "QP"
        if label == "advmod" and tag[0] != "N":
            return "ADVP"
        if label == "conj" and tag in _VERBS:
            return self._get_category(self._parse.heads[head])
        return _CATEGORY_BY_LABEL.get(label) or _CATEGORY_BY_TAG.get(tag, "NP")

    def _build_nonclausal_phrase(self, head: int) -> Node:
        category, labels = self._get_category(head), self._labels
        right = self._right[head]
        start = self._parse.find_coordination_start(right)
        dependents, conjuncts = right[:start], right[start:]
        words = [*self._build_premodifiers(self._left[head]), self._preterminals[head]]
        if (
            conjuncts
            and not dependents
            and category != "PP"
            and all(map(self._has_no_dependents, conjuncts))
        ):
            return Node(category, words + [self._preterminals[word] for word in conjuncts])
        if category == "NP":
            base_np_length = 0
            while base_np_length < len(dependents) and labels[dependents[base_np_length]] in (
                "case",
                "nummod",
            ):
                base_np_length += 1
            node = Node("NP", words + self.build_phrases(dependents[:base_np_length]))
            if dependents[base_np_length:]:
                node = Node("NP", [node, *self.build_phrases(dependents[base_np_length:])])
        else:
            node = Node(category, words + self.build_phrases(dependents))
        if not conjuncts:
            return node
        end = 1 + max(index for index, word in enumerate(conjuncts) if labels[word] == "conj")
        node = Node(category, [node, *self.build_phrases(conjuncts[:end])])
        return (
            Node(category, [node, *self.build_phrases(conjuncts[end:])])
            if conjuncts[end:]
            else node
        )

    def _has_no_dependents(self, word: int) -> bool:
        return not (self._left[word] or self._right[word])

    def _build_premodifiers(self, words: list[int]) -> list[Node]:
        """Build the nodes that precede a head. Compounds and single words are flattened."""
        nodes: list[Node] = []
        for word in words:
            node = self._build_phrase(word)
            is_flat = self._labels[word] in ("compound", "nmod") or self._has_no_dependents(word)
            nodes += node.children if is_flat and node is not self._preterminals[word] else [node]
        return nodes

    def _build_clause(self, head: int) -> Node:
        labels, left, right = self._labels, self._left[head], self._right[head]
        # Conjuncts that have a subject are clauses; the others are verb phrases.
        clause_indices = (
            index
            for index, dependent in enumerate(right)
            if labels[dependent] == "conj" and self._find_subjects(dependent)
        )
        end = self._parse.find_connectives_start(right, next(clause_indices, None))
        dependents, conjoined_clauses = right[:end], self.build_phrases(right[end:])
        subjects = self._find_subjects(head)
        subject = max((word for word in subjects if word < head), default=-1)
        verbs_start = next(
            (
                index
                for index, word in enumerate(left)
                if word > subject and labels[word] in _AUXILIARIES
            ),
            len(left),
        )
        preverbal, auxiliaries = left[:verbs_start], left[verbs_start:]
        is_inverted = subject < 0 and bool(subjects) and not auxiliaries
        introducer_length = self._count_introducer_dependents(head, preverbal)
        introducer = self._build_introducer(preverbal[:introducer_length])
        body = self.build_phrases(preverbal[introducer_length:])
        if is_inverted:
            body += [self._preterminals[head], *self.build_phrases(dependents)]
        else:
            body.append(self._build_verb_phrase(head, auxiliaries, dependents))
            is_inverted = any(
                labels[word] in _AUXILIARIES for word in preverbal[introducer_length:]
            )
        category = ("SQ" if "?" in self._parse.words[head:] else "SINV") if is_inverted else "S"

        label = labels[head]
        verbs = [word for word in left if labels[word] in _AUXILIARIES] or [head]
        first_tag = self._tags[verbs[0]]
        if label == "conj" and not subjects and not conjoined_clauses:
            return Node("VP", introducer + body[:-1] + body[-1].children)
        if label == "acl" and len(body) == 1 and not introducer and first_tag != "TO":
            node = body[0]
        elif (
            introducer
            and labels[preverbal[introducer_length - 1]] != "mark"
            and (is_inverted or label == "ROOT")
        ):
            node = Node("SBARQ", [*introducer, Node("SQ", body)])
        elif introducer or label == "relcl" or (first_tag in _FINITE and self._is_complement(head)):
            if conjoined_clauses and conjoined_clauses[-1].label == "S":
                return Node(
                    "SBAR", [*introducer, Node("S", [Node(category, body), *conjoined_clauses])]
                )
            node = Node("SBAR", [*introducer, Node(category, body)])
        else:
            node = Node(category, body)
        outer_category = "SBAR" if node.label == "SBAR" else "S"
        return Node(outer_category, [node, *conjoined_clauses]) if conjoined_clauses else node

    def _is_complement(self, head: int) -> bool:
        governor = self._parse.heads[head]
        return self._labels[head] in ("ccomp", "acl", "advcl", "pcomp") and governor < head

    def _count_introducer_dependents(self, head: int, preverbal: list[int]) -> int:
        """Count the dependents in `preverbal` through the complementizer or wh-phrase."""
        length = 0
        for index, word in enumerate(preverbal, 1):
            if self._labels[word] == "mark":
                length = index
            elif not length and self._is_wh_phrase(word):
                return index
        is_relative = self._labels[head] == "relcl" and preverbal
        return length or int(bool(is_relative) and self._parse.words[preverbal[0]] == "that")

    def _is_wh_phrase(self, word: int) -> bool:
        if self._tags[word] in _WH_TAGS:
            return True
        if self._tags[word] in _VERBS:
            return False
        edge_dependents = self._left[word][:1] or (
            self._right[word][:1] if self._tags[word] == "IN" else []
        )
        return any(map(self._is_wh_phrase, edge_dependents))

    def _build_introducer(self, words: list[int]) -> list[Node]:
        nodes = self.build_phrases(words)
        if words and self._labels[words[-1]] != "mark":
            last_node = nodes[-1]
            if last_node.label in ("NP", "PP", "ADVP", "ADJP"):
                last_node.label = f"WH{last_node.label}"
            else:
                nodes[-1] = Node("WHNP", [last_node])
        return nodes

    def _build_verb_phrase(self, head: int, auxiliaries: list[int], right: list[int]) -> Node:
        """Build nested verb phrases, in which each auxiliary governs the next verb's phrase."""
        tags, labels = self._tags, self._labels
        start = self._parse.find_coordination_start(right)
        dependents, conjuncts = right[:start], right[start:]
        # The auxiliaries scope over the conjuncts before the first that is finite or has an
        # auxiliary.
        independent = (
            index
            for index, word in enumerate(conjuncts)
            if labels[word] == "conj"
            and (
                tags[word] in _FINITE
                or any(labels[dependent] in _AUXILIARIES for dependent in self._left[word])
            )
        )
        shared_count = self._parse.find_connectives_start(
            conjuncts, next(independent, None) if auxiliaries else None
        )

        verb = self._preterminals[head]
        if tags[head] in _VERBS or auxiliaries:
            verb.label = tags[head] if tags[head] in _VERBS else "VB"
            node = Node("VP", [verb, *self.build_phrases(dependents)])
        else:  # A small clause, as in "made him happy".
            category = _CATEGORY_BY_TAG.get(tags[head], "NP")
            node = Node(category, [verb, *self.build_phrases(dependents)])
        if shared_count:
            node = Node(node.label, [node, *self.build_phrases(conjuncts[:shared_count])])
        pending_nodes: list[Node] = []
        for word in reversed(auxiliaries):
            pending_nodes.insert(0, self._build_phrase(word))
            if labels[word] in _AUXILIARIES:
                node, pending_nodes = Node("VP", [*pending_nodes, node]), []
        return (
            Node("VP", [node, *self.build_phrases(conjuncts[shared_count:])])
            if conjuncts[shared_count:]
            else node
        )
