"""Writes a blind, shuffled A/B sheet and the key that identifies its systems."""

import hashlib
import os
import random
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.formatting.tables import render_table
from fairseq_reorder.evaluation.system_files import SystemFiles
from fairseq_reorder.text.format_detection import check_plain_text
from fairseq_reorder.text.reader import StrPath, get_display_name, read_blocks
from fairseq_reorder.text.writer import check_output_paths, open_outputs

ID_COLUMN, JUDGMENT_COLUMN = "id", "better"


class SheetItem(BaseModel):
    """One row of a sheet."""

    line: int  # 1-based, in the source file.
    system_a: Literal[0, 1]  # The index of the system in column A.


class SheetKey(BaseModel):
    """Maps each row of a sheet to its systems. The judges must not see it."""

    format: Literal["fairseq-reorder sheet key"] = "fairseq-reorder sheet key"
    version: int = 1
    systems: tuple[str, str]
    line_count: int
    identical_count: int  # Lines on which the two systems agree. They are not in the sheet.
    items: dict[str, SheetItem]


def write_sheet(
    source: StrPath,
    systems: Sequence[SystemFiles],
    sheet_path: StrPath,
    key_path: StrPath,
    *,
    reference: StrPath | None = None,
    sample_size: int = 250,
    seed: int = 1,
) -> SheetKey:
    """Write a CSV sheet of up to `sample_size` lines on which the two `systems` differ.

    Each system is in column A in half of the rows. Raises `InputError` if an output file exists,
    because it could hold judgments or be needed to score them.
    """
    if len(systems) != 2 or any(len(system.paths) != 1 for system in systems):
        raise InputError("expected two systems with one file each, as NAME=FILE NAME=FILE")
    paths = [source, *([reference] if reference else []), *(system.paths[0] for system in systems)]
    check_output_paths([sheet_path, key_path], paths)
    for path in filter(os.path.isfile, (sheet_path, key_path)):
        raise InputError(f"{path} exists and may belong to filled sheets; choose another name")
    lines = [line for block in read_blocks(*paths) for line in zip(*block.columns, strict=True)]
    for column, path in enumerate(paths):
        check_plain_text((line[column] for line in lines), get_display_name(path))
    differing = [index for index, line in enumerate(lines) if line[-2].split() != line[-1].split()]
    if not differing:
        raise InputError(f"the two systems have the same translation on all {len(lines)} lines")

    generator = random.Random(seed)
    indices = generator.sample(differing, min(sample_size, len(differing)))
    in_column_a = set(generator.sample(indices, len(indices) // 2))
    items = {}
    rows = []
    for index in indices:
        *context, first, second = lines[index]
        cells = [*context, first, second] if index in in_column_a else [*context, second, first]
        # The id depends on the row's text, so a sheet cannot be scored with another sheet's key.
        item_id = "s" + hashlib.sha256(repr((index, cells)).encode()).hexdigest()[:12]
        items[item_id] = SheetItem(line=index + 1, system_a=0 if index in in_column_a else 1)
        rows.append([item_id, *(" ".join(cell.split()) for cell in cells), ""])

    key = SheetKey(
        systems=(systems[0].name, systems[1].name),
        line_count=len(lines),
        identical_count=len(lines) - len(differing),
        items=items,
    )
    header = [ID_COLUMN, "source", *(["reference"] if reference else []), "A", "B", JUDGMENT_COLUMN]
    with open_outputs(sheet_path, key_path) as (sheet_file, key_file):
        sheet_file.write("\ufeff")  # Excel detects UTF-8 by the byte order mark.
        sheet_file.write_lines(render_table(header, rows, "csv"))
        key_file.write_lines([key.model_dump_json(indent=1)])
    return key
