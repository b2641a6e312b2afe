from fairseq_reorder.evaluation.formatting.text_table import format_table


def test_columns_are_aligned_by_terminal_cell_width():
    rows = [("name", "BLEU", "note"), ("基準系", "7.5", ""), ("b", "30.25", "x")]
    assert format_table(rows, "<><") == ["name     BLEU  note", "基準系    7.5", "b       30.25  x"]


def test_markup_is_preserved_and_control_characters_are_escaped():
    assert format_table([("[bold]\x1b\n", "1"), ("a", "2")], "<>") == [
        r"[bold]\x1b\n  1",
        r"a             2",
    ]
