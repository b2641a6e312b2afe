"""The stream kinds and their reordering tags. Tag ids are negative, unlike word ids."""

from typing import Literal, get_args

StreamKind = Literal["osm", "lexreo", "lex"]
TagSides = Literal["both", "source", "target"]
STREAM_KINDS: tuple[StreamKind, ...] = get_args(StreamKind)

GAP, JUMP_FORWARD, FORWARD, BACKWARD, SWAP = -1, -2, -3, -4, -5
JUMP_BACK = -5  # Jumping back over n gaps is JUMP_BACK - n.


def get_tag_tokens(max_jump_depth: int) -> list[str]:
    """Return the tokens of the tag ids -1, -2, and so on."""
    jumps = [f"<jb{gap_count}>" for gap_count in range(1, max_jump_depth + 1)]
    return ["<gap>", "<jf>", "<fd>", "<bd>", "<sw>", *jumps]


def get_stream_tags(kind: StreamKind, max_jump_depth: int) -> list[str]:
    """Return the tag tokens that the stream `kind` uses."""
    gap, jump_forward, forward, backward, swap, *jumps = get_tag_tokens(max_jump_depth)
    tags = {"osm": [gap, jump_forward, *jumps], "lexreo": [forward, backward, swap], "lex": []}
    return tags[kind]
