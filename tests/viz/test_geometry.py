"""What is drawn, against ISL's own enumeration of points, dependences, order and tiles."""

from collections import defaultdict

import islpy as isl
import numpy as np
import pytest

import polyc
from tests.needs import needs_module
from tests.viz.subjects import Page, backwards, drawn, lu, matmul, program, refused, seidel, time_tiled


def points(subject):
    found = []
    subject.foreach_point(found.append)
    return {
        tuple(p.get_coordinate_val(isl.dim_type.set, k).to_python() for k in range(subject.dim(isl.dim_type.set)))
        for p in found
    }


def pairs(relation):
    """Of a map or a union of maps, with each end led by its tuple's name."""
    maps, found = [], set()
    isl.UnionMap(str(relation)).foreach_map(maps.append)
    for each in maps:
        middle, (a, b) = each.dim(isl.dim_type.in_), map(each.get_tuple_name, (isl.dim_type.in_, isl.dim_type.out))
        found |= {((a, *row[:middle]), (b, *row[middle:])) for row in points(each.wrap().flatten())}
    return found


def instances_of(small):
    return {(s.name, *point) for s in small.statements for point in points(s.domain)}


def dependences_of(small):
    return {(d.kind, d.array, *pair) for d in small.dependences for pair in pairs(d.relation)}


def arrows_of(space):
    ends = space["instances"]
    return {(g["kind"], g["array"], ends[a], ends[b]) for g in space["arrows"] for a, b in g["pairs"]}


def times_of(schedule):
    domain = schedule.isl.get_domain()
    return {instance: time[1:] for instance, time in pairs(schedule.isl.get_map().intersect_domain(domain))}


def in_order(space):
    return [instance for _, instance in sorted(zip(space["frames"][-1]["ranks"], space["instances"]))]


def classes(labelled):
    groups = defaultdict(set)
    for member, label in labelled:
        groups[label].add(member)
    return set(map(frozenset, groups.values()))


SCHEDULES = {
    "wavefront": lambda: time_tiled().wavefront("t_tile", "i_tile"),
    "distributed": lambda: program(matmul, (4, 5), (5, 6), (4, 6)).schedule().distribute("j").interchange("S1.j", "k"),
    "triangular": lambda: program(lu, (7, 7)).schedule().tile({"i": 3, "j": 2}),
    "split": lambda: program(lu, (6, 6)).schedule().split("S1", "j < i").reverse("i"),
    "strided": lambda: program(backwards, (15,), (15,)).schedule().interchange("i", "j"),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_small_program_is_drawn_whole(name):
    schedule = SCHEDULES[name]()
    space = drawn(schedule)
    assert sorted(space["instances"]) == sorted(instances_of(schedule.program))
    assert arrows_of(space) == dependences_of(schedule.program) != set()
    times = {(statement.split("_")[0], *point): time for (statement, *point), time in times_of(schedule).items()}
    assert in_order(space) == sorted(times, key=times.get)
    assert "small size" not in Page(polyc.draw(schedule, "space").to_html()).text


@pytest.mark.parametrize("name", SCHEDULES)
def test_accesses(name):
    small = SCHEDULES[name]().program
    for statement, listed in zip(small.statements, drawn(small)["statements"], strict=True):
        for writes, relation in ((False, statement.reads), (True, statement.writes)):
            touches = [touch for touch in listed["touches"] if touch["writes"] == writes]
            rows = ((t["array"], *row) for t in touches for row in zip(listed["points"], t["elements"]))
            assert {((listed["name"], *point), (array, *element)) for array, point, element in rows} == pairs(relation)


def test_tiles_waves_threads_and_positions():
    space = drawn(time_tiled().wavefront("t_tile", "i_tile"))
    frame, domain = space["frames"][-1], "0 <= t < 8 and 1 <= i < 11"
    tiles = pairs(f"{{ S0[t, i] -> T[floor(t / 4), floor((i + t) / 4)] : {domain} }}")
    assert classes(zip(space["instances"], frame["tiles"])) == classes(tiles)
    assert dict(zip(space["instances"], frame["waves"])) == {point: a + b for point, (_, a, b) in tiles}
    assert classes(zip(space["instances"], zip(frame["waves"], frame["threads"]))) == classes(tiles)
    columns = [[int(dict(axis["ticks"])[place]) for place in axis["positions"]] for axis in frame["axes"]]
    placed = {(instance, ("P", *spot)) for instance, *spot in zip(space["instances"], *columns)}
    assert placed == pairs(f"{{ S0[t, i] -> P[t, i + t] : {domain} }}")


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_large_program_is_drawn_as_the_same_at_a_small_size(symbolic):
    def blocked(size, tile, **options):
        edge = f"j < {tile} * (k // {tile}) + {tile}"
        source = program(lu, (size, size), **options).schedule()
        return source.tile({"k": tile}).split("S1", edge).distribute("k", groups=[["S0", "S1_0"], ["S1_1"]])

    large, small = blocked(1000, 128, symbolic=symbolic), blocked(8, 4)
    space = drawn(large)
    assert set(space["instances"]) == instances_of(small.program)
    assert arrows_of(space) == dependences_of(small.program)
    times = times_of(small)
    assert in_order(space) == [(name.split("_")[0], *point) for name, *point in sorted(times, key=times.get)]
    text = Page(polyc.draw(large, "space").to_html()).text
    assert "small size" in text and "128 as 4" in text


def test_tiles_that_are_legal_only_at_their_own_size_are_not_scaled():
    def within_blocks(A):
        for t in range(100):
            for i in range(640):
                if i % 64 != 63:
                    A[t + 1, i] = A[t, i + 1]

    schedule = program(within_blocks, (101, 641)).schedule().tile({"t": 64, "i": 64})
    space = drawn(schedule)
    ranks = space["frames"][-1]["ranks"]
    assert all(ranks[a] < ranks[b] for group in space["arrows"] for a, b in group["pairs"])
    assert "scaled" not in Page(polyc.draw(schedule, "space").to_html()).text


def test_a_step_that_rewrites_statements_starts_a_new_picture():
    def smoothed(A, B):
        for j in range(1, len(A)):
            doubled = 2 * A[j]
            B[j] = B[j - 1] + doubled

    schedule = program(smoothed, (9,), (9,)).schedule().inline("S0").split("S1", "j < 5").tile({"S1_0.j": 2})
    space = drawn(schedule, "steps")
    assert in_order(space) == [("S1", j) for j in range(1, 9)]
    assert arrows_of(space) == {("flow", "B", ("S1", j), ("S1", j + 1)) for j in range(1, 8)}
    assert [frame["title"].partition("(")[0] for frame in space["frames"]] == ["inline", "split", "tile"]


def test_each_step_has_a_frame_with_its_code():
    frames = drawn(time_tiled(), "steps")["frames"]
    assert [frame["title"] for frame in frames] == ["source order", 'skew("i", by="t")', 'tile({"i": 4, "t": 4})']
    assert ["t_tile" in frame["code"] for frame in frames] == [False, False, True]
    assert [max(frame["tiles"]) >= 0 for frame in frames] == [False, False, True]


@pytest.mark.parametrize("symbolic", [False, True])
def test_an_illegal_step_marks_just_the_dependences_that_it_breaks(symbolic):
    source = program(seidel, 1000, (5000,), symbolic=symbolic).schedule()
    error = refused(lambda: source.tile({"t": 32, "i": 64}))
    space = drawn(error)
    frame, ends = space["frames"][-1], space["instances"]
    assert [ends[n][1:] for n in frame["broken"][0]] == [tuple(end) for end in error.witness]
    flipped = {(a, b) for group in space["arrows"] for a, b in group["pairs"] if frame["ranks"][a] > frame["ranks"][b]}
    assert set(map(tuple, frame["broken"])) == flipped
    assert space["frames"][0]["broken"] == []


def test_a_witness_whose_ends_lie_far_apart():
    def shift(A):
        for i in range(1000):
            A[i] = A[i + 999] + 1

    error = refused(lambda: program(shift, (1999,)).schedule().parallel("i"))
    space = drawn(error)
    assert [space["instances"][n][1:] for n in space["frames"][-1]["broken"][0]] == [(0,), (999,)]
    assert max(space["frames"][-1]["axes"][1]["positions"]) < 16


def test_what_depends_on_data_is_not_given_an_element():
    def histogram(keys, counts):
        for i in range(len(keys)):
            counts[keys[i]] += 1

    statements = drawn(polyc.program(histogram, np.zeros(100, int), np.zeros(10)))["statements"]
    known = {(t["array"], t["elements"] is not None) for s in statements for t in s["touches"]}
    assert ("keys", True) in known and ("counts", False) in known and ("counts", True) not in known


def test_programs_with_no_loop_or_no_instance():
    def once(A):
        A[0] = 1

    assert drawn(program(once, (3,)))["instances"] == [("S0",)]
    assert "No statement has an instance" in polyc.draw(program(seidel, 5, (2,))).to_html()


def test_the_still_figure_has_the_same_geometry():
    path = needs_module("matplotlib.path").Path
    schedule = time_tiled()
    figure = polyc.draw(schedule, "space", source_axes=True).figure()
    parts = {part.get_gid(): part for part in figure.axes[0].collections}
    # The first value of i is 1, and it stands at 0.
    spots = {("S0", round(y), round(x) + 1): (x, y) for x, y in parts["S0"].get_offsets().tolist()}
    assert set(spots) == instances_of(schedule.program)
    nearest = [
        [("S0", round(y), round(x) + 1) for x, y in (shaft[0], shaft[-1])] for shaft in parts["flow"].get_segments()
    ]
    assert set(map(tuple, nearest)) == {(a, b) for kind, _, a, b in dependences_of(schedule.program) if kind == "flow"}
    inside = {
        frozenset(p for p, spot in spots.items() if path(tile.vertices).contains_point(spot))
        for tile in parts["tiles"].get_paths()
    }
    assert inside == classes(pairs("{ S0[t, i] -> T[floor(t / 4), floor((i + t) / 4)] : 0 <= t < 8 and 0 < i < 11 }"))


def test_a_slice_holds_the_instances_at_that_value():
    needs_module("matplotlib")
    figure = polyc.draw(program(lu, (7, 7)), "space", axes=("i", "j"), slices={"k": 2}, statements=["S1"]).figure()
    (dots,) = (part for part in figure.axes[0].collections if part.get_gid() == "S1")
    assert {(y + 1, x + 1) for x, y in dots.get_offsets().tolist()} == points(isl.Set("{ [i, j] : 2 < i, j < 7 }"))
