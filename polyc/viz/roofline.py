"""The roofline: one panel for each level of memory, since a schedule has another intensity at each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from polyc.hardware import Machine
from polyc.viz import markup, palette
from polyc.viz.canvas import inline_svg, matplotlib, new_figure
from polyc.viz.picture import View

_MARKERS = "osD^vP"


@dataclass(frozen=True)
class Entry:
    """A schedule or a kernel. `bytes` is what it takes from each level, and the times are in seconds."""

    name: str
    flops: float
    bytes: Mapping[str, float]
    bound: str
    estimated: float
    measured: float | None = None


def roofline_view(entries: Sequence[Entry], machine: Machine, element_bytes: int) -> View:
    headings = ("", "operations", "from memory", "bound by", "estimated", "measured", "measured rate")
    rows = [
        (
            entry.name,
            markup.quantity(entry.flops, "FLOP"),
            markup.quantity(entry.bytes["memory"], "B"),
            entry.bound,
            markup.quantity(entry.estimated, "s"),
            *(
                (markup.quantity(entry.measured, "s"), markup.quantity(entry.flops / entry.measured, "FLOP/s"))
                if entry.measured
                else ("", "")
            ),
        )
        for entry in entries
    ]
    columns = len(headings) if any(entry.measured for entry in entries) else len(headings) - 2

    def paint() -> Any:
        return _paint(entries, machine, element_bytes)

    def html() -> str:
        idle = "What does no arithmetic is in the table only." * any(not entry.flops for entry in entries)
        return inline_svg(paint) + markup.note(idle) + markup.table(headings[:columns], (row[:columns] for row in rows))

    def text() -> str:
        return "\n".join(
            f"{row[0]}: " + ", ".join(f"{h} {c}" for h, c in zip(headings[1:], row[1:]) if c) for row in rows
        )

    return View("Roofline", html, paint, text)


def bandwidths(machine: Machine) -> dict[str, tuple[float, float]]:
    """Bytes a second from each level beyond the first, to one core and to all."""
    caches = {cache.name: (cache.bandwidth, cache.bandwidth * machine.cores) for cache in machine.caches[1:]}
    return {
        **caches,
        "memory": (min(machine.core_memory_bandwidth, machine.memory_bandwidth), machine.memory_bandwidth),
    }


def _paint(entries: Sequence[Entry], machine: Machine, element_bytes: int) -> Any:
    line, ticker = matplotlib("lines").Line2D, matplotlib("ticker")
    entries = [entry for entry in entries if entry.flops and entry.estimated]
    # Colours go to those that take longest.
    longest = sorted(entries, key=lambda entry: -(entry.measured or entry.estimated))[: len(_MARKERS)]
    named = [entry for entry in entries if any(entry is other for other in longest)]
    others = [entry for entry in entries if not any(entry is other for other in longest)]
    groups = [([e], markup.clipped(e.name, 36), palette.category(n), _MARKERS[n]) for n, e in enumerate(named)]
    groups = [(others, f"{len(others)} quicker ones", palette.GREY, ".")] * bool(others) + groups
    levels, peak = bandwidths(machine), machine.peak_flops(element_bytes) / 1e9
    rates = [e.flops / seconds / 1e9 for e in entries for seconds in (e.estimated, e.measured) if seconds]
    ridges = [peak * 1e9 / shared for _, shared in levels.values()]
    intensities = [entry.flops / max(entry.bytes[level], 1) for entry in entries for level in levels]
    left, right = min(intensities + [min(ridges) / 4]) / 2.5, max(intensities + ridges) * 2.5
    figure = new_figure(9.5, 3.7 + 0.2 * (len(groups) // 3))
    panels = figure.subplots(1, len(levels), sharey=True, squeeze=False)[0]
    roofs = [(machine.cores, peak, "-"), *[(1, peak / machine.cores, "--")] * (machine.cores > 1)]
    for axes, (level, speeds) in zip(panels, levels.items()):
        for (_, top, dashes), speed in zip(roofs, (speeds[1] / 1e9, speeds[0] / 1e9)):
            xs = [left, top / speed, max(right, top / speed)]
            axes.plot(
                xs, [min(top, x * speed) for x in xs], color=palette.INK, linestyle=dashes, linewidth=1, gid="roof"
            )
        for members, _, colour, marker in groups:
            for entry in members:
                x, estimate = entry.flops / max(entry.bytes[level], 1), entry.flops / entry.estimated / 1e9
                axes.plot(x, estimate, marker, color=colour, fillstyle="none", markersize=9, gid="estimated")
                if entry.measured:
                    rate = entry.flops / entry.measured / 1e9
                    axes.plot([x, x], [estimate, rate], color=colour, linewidth=0.6)
                    axes.plot(x, rate, marker, color=colour, markersize=6, gid="measured")
        axes.set(
            xscale="log", yscale="log", xlim=(left, right), ylim=(min([*rates, peak / 30]) / 2, max([*rates, peak]) * 2)
        )
        axes.set(title=f"{level}: {markup.quantity(speeds[1], 'B/s')}", xlabel=f"FLOP for each byte from {level}")
        axes.grid(color=palette.GREY, alpha=0.25, linewidth=0.5)
        for side in (axes.xaxis, axes.yaxis):
            side.set_major_locator(ticker.LogLocator(numticks=7))
            side.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
            side.set_minor_locator(ticker.NullLocator())
    panels[0].set_ylabel("GFLOP/s")
    handles = [
        line(
            [], [], color=palette.INK, ls=dashes, lw=1, label=f"{cores} core{'s' * (cores > 1)}: peak {top:.0f} GFLOP/s"
        )
        for cores, top, dashes in roofs
    ]
    handles.append(
        line([], [], color=palette.INK, ls="", marker="o", fillstyle="none", markersize=9, label="estimated")
    )
    handles += [line([], [], color=palette.INK, ls="", marker="o", label="measured")] * any(e.measured for e in entries)
    handles += [line([], [], color=colour, ls="", marker=marker, label=name) for _, name, colour, marker in groups]
    for handle in handles:  # Matplotlib leaves out a label that starts with an underscore.
        handle.set_label(f"\u200b{handle.get_label()}" if handle.get_label().startswith("_") else handle.get_label())
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    figure.suptitle(f"{markup.clipped(machine.name, 70)}, {8 * element_bytes}-bit elements", size=10)
    return figure
