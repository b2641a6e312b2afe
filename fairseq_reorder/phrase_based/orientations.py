"""The orientations of the hierarchical reordering model (Galley & Manning 2008).

An orientation describes the jump in the source between two units that are adjacent in the target.
One is a phrase pair, and the other is a block: a phrase pair of any length.
"""

ORIENTATIONS = range(4)
MONOTONE, SWAP, DISCONTINUOUS_LEFT, DISCONTINUOUS_RIGHT = ORIENTATIONS
