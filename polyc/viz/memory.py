"""The memory plan as a timeline: where each intermediate lies in the arena, and while which kernels run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from polyc.graph import shapes
from polyc.graph.kernels.plan import ExecutionPlan
from polyc.viz import markup, palette
from polyc.viz.canvas import inline_svg, matplotlib, new_figure
from polyc.viz.picture import View


@dataclass(frozen=True)
class Block:
    """An intermediate, live from the `first` kernel to the `last`, and named after the node that makes it."""

    name: str
    first: int
    last: int
    offset: int
    size: int


def memory_view(plan: ExecutionPlan, sizes: Mapping[str, int]) -> View:
    arena, blocks = plan.arena(sizes), blocks_of(plan, sizes)
    total = sum(block.size for block in blocks)
    summary = (
        f"{len(blocks)} intermediates of {markup.quantity(total, 'B')} in all share {markup.quantity(arena.size, 'B')}"
        + "".join(f", {name} = {size}" for name, size in sizes.items())
    )
    rows = [(b.name, f"{b.first} to {b.last}", f"{b.offset:,}", f"{b.size:,}") for b in blocks]

    def paint() -> Any:
        figure, patches = new_figure(9.5, 4.6), matplotlib("patches")
        axes, below = figure.subplots(2, sharex=True, height_ratios=(4, 1))
        kernels = max(len(plan.launches), 1)
        unit, scale = next(pair for pair in (("MB", 1e6), ("kB", 1e3), ("bytes", 1)) if max(arena.size, 1) >= pair[1])
        top = max(arena.size, 1) / scale
        for number, block in enumerate(blocks):
            width, height, colour = block.last - block.first + 1, block.size / scale, palette.category(number)
            corner = (block.first - 0.5, block.offset / scale)
            axes.add_artist(patches.Rectangle(corner, width, height, facecolor=(colour, 0.3), edgecolor=colour))
            letters = int(115 * width / kernels) - 1
            if letters >= 5 and height > 0.06 * top:
                centre = (corner[0] + width / 2, corner[1] + height / 2)
                axes.text(*centre, markup.clipped(block.name, letters), ha="center", va="center", size=8)
        live = [sum(b.size for b in blocks if b.first <= kernel <= b.last) / scale for kernel in range(kernels)]
        below.stairs(live, [k - 0.5 for k in range(kernels + 1)], fill=True, color=palette.GREY)
        limit = axes.axhline(arena.size / scale, color=palette.GREY, linestyle="--", label="size of the arena")
        axes.set(
            xlim=(-0.5, kernels - 0.5), ylim=(0, 1.05 * top), title=summary, ylabel=f"offset in the arena ({unit})"
        )
        below.set(xlabel="kernel, in the order that they run", ylabel=f"live ({unit})", ylim=(0, 1.05 * top))
        axes.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(integer=True, min_n_ticks=1))
        key = patches.Patch(
            facecolor=(palette.BLUE, 0.3), edgecolor=palette.BLUE, label="an intermediate, while it is live"
        )
        figure.legend(handles=[key, limit], loc="outside lower center", ncols=3)
        return figure

    def html() -> str:
        return inline_svg(paint) + markup.table(("made by", "kernels", "offset", "bytes"), rows)

    return View("Memory plan", html, paint, lambda: "\n".join([summary, *("  ".join(row) for row in rows)]))


def blocks_of(plan: ExecutionPlan, sizes: Mapping[str, int]) -> list[Block]:
    names: dict[int, str] = {}
    kernels_of_wave: dict[int, list[int]] = {}
    for number, launch in enumerate(plan.launches):
        kernels_of_wave.setdefault(launch.wave, []).append(number)
        for operand in (operand for operand in launch.operands if operand.space == "arena"):
            names.setdefault(operand.number, launch.origins[0])
    places = zip(plan.lifetimes, plan.arena(sizes).offsets, shapes.resolve(plan.intermediates, sizes))
    return [
        Block(names[number], kernels_of_wave[first][0], kernels_of_wave[last][-1], offset, size)
        for number, ((first, last), offset, size) in enumerate(places)
    ]
