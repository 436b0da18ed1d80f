"""The schedule steps. Each is a frozen record that edits the tree, or the scop's statements and storage.

Importing a step here gives it its place in schedule JSON.
"""

# ruff: noqa: F401

from polyc.poly.steps.affine import Band, Interchange, Reorder, Reverse, Shift, Skew
from polyc.poly.steps.expansion import Expand, Privatize
from polyc.poly.steps.grouping import Distribute, Fuse, Split
from polyc.poly.steps.invariants import Hoist, Snapshot
from polyc.poly.steps.marks import Collapse, Keep, Parallel, Unroll, Vectorize, Wavefront
from polyc.poly.steps.order import Order
from polyc.poly.steps.recomputation import ComputeAt
from polyc.poly.steps.rewriting import Detach, Inline, InPlace
from polyc.poly.steps.storage import Contract, Pack
from polyc.poly.steps.tiling import Diamond, RegisterTile, Tile
