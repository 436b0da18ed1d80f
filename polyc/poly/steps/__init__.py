"""The schedule steps. Each is a frozen record that edits the tree, or the model's storage."""

from polyc.poly.steps.affine import Band, Interchange, Reorder, Reverse, Shift, Skew
from polyc.poly.steps.grouping import Distribute, Fuse, Split
from polyc.poly.steps.marks import Collapse, Parallel, Unroll, Vectorize, Wavefront
from polyc.poly.steps.storage import Contract, Pack, Privatize
from polyc.poly.steps.tiling import Tile

__all__ = [
    "Band",
    "Collapse",
    "Contract",
    "Distribute",
    "Fuse",
    "Interchange",
    "Pack",
    "Parallel",
    "Privatize",
    "Reorder",
    "Reverse",
    "Shift",
    "Skew",
    "Split",
    "Tile",
    "Unroll",
    "Vectorize",
    "Wavefront",
]
