"""Tests the flags and models that derive from `PrepareOptions`."""

import pytest
from pydantic import BaseModel, ValidationError

from fairseq_reorder.data.settings import Settings, build_data_options_model
from fairseq_reorder.errors import InputError

STORED_DEFAULTS = (
    '{"source":"de","target":"en","source_language":null,"target_language":null,"tokenized":false,'
    '"segmentation":"words","lowercase":false,"deduplicate":false,"keep_overlap":false,'
    '"merges":null,"max_length":250,"align_suffix":null,"one_based":false,"orders":{},'
    '"parser":"spacy","train_orders":"true","seed":1,"subwords":null,"vocabulary_from":null,'
    '"encoder":null,"encoder_pairs":20000}'
)


def test_stored_field_order_and_defaults_are_unchanged():
    assert Settings.from_options(source="de", target="en").model_dump_json() == STORED_DEFAULTS


def test_user_facing_options_are_converted_to_fields():
    settings = Settings.from_options(source="ja", target="en", characters=True, order=["a=b=c"])
    assert (settings.segmentation, settings.orders) == ("characters", {"a": "b=c"})


@pytest.mark.parametrize("order", [["a"], ["a="], ["a=b", "a=c"]])
def test_malformed_or_duplicate_order_raises(order):
    with pytest.raises(InputError, match="--order expects"):
        Settings.from_options(source="de", target="en", order=order)


def test_command_and_data_section_share_bounds(cli):
    with pytest.raises(ValidationError, match="less than or equal to 1000"):
        build_data_options_model(BaseModel)(max_length=1001)
    assert "1<=x<=1000" in cli("prepare", "--help").stdout
