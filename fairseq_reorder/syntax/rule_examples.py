"""Run the examples in a rule file as tests."""

from collections.abc import Iterator, Sequence

from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.engine.reordering import reorder_tree
from fairseq_reorder.syntax.rule_sets import find_rules
from fairseq_reorder.syntax.trees import parse_sentence_tree
from fairseq_reorder.syntax.tsurgeon.script import Script
from fairseq_reorder.text.reader import StrPath


def check_rule_files(rules: Sequence[StrPath]) -> int:
    """Load the rule sets or files `rules` as one script, and call `check_examples` on it."""
    return check_examples(Script.load(*map(find_rules, rules)))


def check_examples(script: Script) -> int:
    """Return the example count. Raises `InputError` if any example fails or there are none."""
    if failures := list(_find_failures(script)):
        raise InputError("\n".join(failures))
    example_count = sum(len(rule.examples) for rule in script.rules)
    if not example_count:
        raise InputError("the rules have no examples; pass SRC and LINKS to score them instead")
    return example_count


def _find_failures(script: Script) -> Iterator[str]:
    """Yield a message for each example whose rule does not fire or whose output differs."""
    for rule_index, rule in enumerate(script.rules):
        for example in rule.examples:
            try:
                tree, words = parse_sentence_tree(example.tree)
            except InputError as error:
                yield f"{rule}: in its example, {error}"
                continue
            result = reorder_tree(script, tree, words, trace=True)
            actual = " ".join(result.reordering.apply(words))
            if actual != example.sentence:
                reason = result.reason and f" ({result.reason})"
                yield f"{rule}: expected {example.sentence!r}, got {actual!r}{reason}"
            elif all(step.rule_index != rule_index for step in result.steps):
                yield f"{rule} does not fire on its example {' '.join(words)!r}"
