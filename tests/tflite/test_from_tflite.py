"""Whole files: compiling them, their signatures, shapes, storage, control flow and errors."""

import re
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc.cli import main
from polyc.errors import InvalidModelError, ShapeError, UnsupportedError
from tests.needs import needs_module
from tests.tflite.models import (
    FUSED,
    Interpreter,
    T,
    assert_agrees,
    build,
    constant,
    example,
    litert,
    op,
    schema,
    single,
    table,
)

RNG = np.random.default_rng(2)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def function(name, *inputs, out=None, options=None):
    y = out or T(inputs[0].shape)
    return [x for x in inputs if isinstance(x, T)], [op(name, inputs, [y], options)], [y]


def test_a_compiled_int8_network_is_within_a_step_of_litert():
    x, a, b, c = (
        T((1, 6, 5, 8), "int8", scale, zero) for scale, zero in ((0.02, 3), (0.03, -128), (0.04, 7), (0.05, 0))
    )

    def layer(source, shape, axis):
        scales = RNG.uniform(0.001, 0.004, 8).astype(np.float32)
        w = constant(RNG.integers(-127, 128, shape, np.int8), scales, 0, axis)
        return source, w, constant(RNG.integers(-999, 999, 8, np.int32), scales * np.float32(source.scale))

    unit = {"strideH": 1, "strideW": 1}
    operators = [
        op(
            "CONV_2D",
            layer(x, (8, 3, 3, 8), 0),
            [a],
            table("Conv2DOptions", fusedActivationFunction=FUSED.RELU6, **unit),
        ),
        op(
            "DEPTHWISE_CONV_2D",
            layer(a, (1, 3, 3, 8), 3),
            [b],
            table("DepthwiseConv2DOptions", depthMultiplier=1, **unit),
        ),
        op("ADD", [b, x], [c], table("AddOptions")),
    ]
    data = build(([x], operators, [c]))
    assert_agrees(data, [example(x, RNG)], run=polyc.compile(polyc.from_tflite(data)), steps=1)


def test_the_command_line_compiles_a_file(tmp_path):
    path = tmp_path / "rectify.tflite"
    path.write_bytes(build(function("RELU", T((4,), name="serving_default_x:0"))))
    assert main(["compile", str(path), "-o", str(tmp_path / "out")]) == 0
    assert "rectify(" in (tmp_path / "out" / "rectify.h").read_text()


def test_signatures_choose_the_function_and_name_its_inputs():
    data = build(function("NEG", T((3,))), function("MAXIMUM", T((3,)), T((3,))), signatures=["first", "second"])
    a, b = floats(3), floats(3)
    np.testing.assert_array_equal(polyc.from_tflite(data).evaluate(a=a), -a)
    graph = polyc.from_tflite(data, signature="second")
    np.testing.assert_array_equal(graph.evaluate(b=b, a=a), np.maximum(a, b))
    assert graph.output_names == ["x"]
    with pytest.raises(ValueError, match="no signature 'third'; the model has first, second"):
        polyc.from_tflite(data, signature="third")


def test_open_axes_are_symbolic_through_arithmetic_on_shapes():
    x, shape, batch, target, y = T((-1, 2, 3), name="x"), T((3,), "int32"), T((), "int32"), T((2,), "int32"), T((-1, 6))
    operators = [
        op("SHAPE", [x], [shape], table("ShapeOptions", outType=schema.TensorType.INT32)),
        op("STRIDED_SLICE", [shape, [0], [1], [1]], [batch], table("StridedSliceOptions", shrinkAxisMask=1)),
        op("PACK", [batch, 6], [target], table("PackOptions", valuesCount=2)),
        op("RESHAPE", [x, target], [y]),
    ]
    data = build(([x], operators, [y]))
    assert polyc.from_tflite(data).outputs[0].shape == ("x_0", 6)
    assert_agrees(data, [floats(5, 2, 3)])


def test_open_axes_are_fixed_if_an_operator_needs_their_length():
    data = build(
        function("RESIZE_BILINEAR", T((1, -1, 2, 1), name="x"), [4, 4], options=table("ResizeBilinearOptions"))
    )
    with pytest.raises(ShapeError, match=r"input x has shape \(1, 3, 2, 1\), not \(1, 1, 2, 1\)"):
        polyc.from_tflite(data).evaluate(floats(1, 3, 2, 1))
    assert_agrees(data, [floats(1, 3, 2, 1)], run=polyc.from_tflite(data, shapes={"x": (1, 3, 2, 1)}).evaluate)
    with pytest.raises(ValueError, match="no input named 'y'; the inputs are x"):
        polyc.from_tflite(data, shapes={"y": (1,)})


def test_a_slice_may_start_where_an_input_says():
    data, x = build(function("SLICE", T((5, 4)), T((2,), "int32"), [2, 3], out=T((2, 3)))), floats(5, 4)
    assert_agrees(data, [x, np.int32([3, 1])])
    with pytest.raises(IndexError, match="out of range"):
        polyc.from_tflite(data).evaluate(x, np.int32([4, 1]))


def test_sparse_weights_in_blocks():
    def dense(size):
        return table("DimensionMetadata", format=schema.DimensionType.DENSE, denseSize=size)

    kind = schema.SparseIndexVector.Int32Vector
    compressed = table("DimensionMetadata", format=schema.DimensionType.SPARSE_CSR)
    compressed.arraySegmentsType, compressed.arraySegments = kind, table("Int32Vector", values=[0, 2, 2, 3])
    compressed.arrayIndicesType, compressed.arrayIndices = kind, table("Int32Vector", values=[0, 2, 1])
    levels = [dense(3), compressed, dense(2)]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=levels)
    sparse, w, x, y = T((3, 6), data=floats(6), fields={"sparsity": sparsity}), T((3, 6)), T((3, 6)), T((3, 6))
    operators = [op("DENSIFY", [sparse], [w]), op("MUL", [x, w], [y], table("MulOptions"))]
    assert_agrees(build(([x], operators, [y])), [floats(3, 6)])


def test_weights_of_four_bits():
    w = T((5,), "int4", 0.5, data=np.uint8([0x8F, 0x17, 0x03]))
    data, _ = single("DEQUANTIZE", [w], [T((5,))])
    np.testing.assert_array_equal(polyc.from_tflite(data).evaluate(), [-0.5, -4, 3.5, 0.5, 1.5])


@pytest.mark.parametrize("condition", [False, True])
def test_a_branch(condition):
    options = table("IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=2)
    top = function("IF", T((1,), "bool"), T((3,)), out=T((3,)), options=options)
    assert_agrees(build(top, function("NEG", T((3,))), function("EXP", T((3,)))), [np.array([condition]), floats(3)])


@pytest.mark.parametrize("start", [0, 9])
def test_a_loop(start):
    given, results, tested, old, new = ([T((), "int32"), T((3,))] for _ in range(5))
    going = T((), "bool")
    options = table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    body = [op("ADD", [old[0], 1], [new[0]], table("AddOptions")), op("SIN", [old[1]], [new[1]])]
    data = build(
        (given, [op("WHILE", given, results, options)], results),
        (tested, [op("LESS", [tested[0], 4], [going])], [going]),
        (old, body, new),
    )
    assert_agrees(data, [np.array(start, np.int32), floats(3)])


def test_a_composite_is_its_decomposition():
    options = table("StableHLOCompositeOptions", name="mine", decompositionSubgraphIndex=1)
    data, x = build(function("STABLEHLO_COMPOSITE", T((3,)), options=options), function("NEG", T((3,)))), floats(3)
    np.testing.assert_array_equal(polyc.from_tflite(data).evaluate(x), -x)


def test_variables_are_passed_from_call_to_call():
    x, old, y, handle, first_handle = T((3,)), T((3,)), T((3,)), T((), "resource"), T((), "resource")
    options = table("VarHandleOptions", container="", sharedName="total")
    operators = [
        op("CALL_ONCE", [], [], table("CallOnceOptions", initSubgraphIndex=1)),
        op("VAR_HANDLE", [], [handle], options),
        op("READ_VARIABLE", [handle], [old]),
        op("ADD", [old, x], [y], table("AddOptions")),
        op("ASSIGN_VARIABLE", [handle, y], []),
    ]
    start = [op("VAR_HANDLE", [], [first_handle], options), op("ASSIGN_VARIABLE", [first_handle, floats(3)], [])]
    data = build(([x], operators, [y]), ([], start, []))
    model, peer, state = polyc.compile(polyc.from_tflite(data)), Interpreter(model_content=data), ()
    peer.allocate_tensors()
    for frame in floats(3, 3):
        total, *state = model(frame, *state)
        np.testing.assert_array_equal(total, litert(data, [frame], peer)[0])
    with pytest.raises(TypeError, match="all its 1 states or none"):
        model(frame, *state, *state)


@pytest.mark.parametrize("regular, threshold", [(False, 0.3), (True, 0.3), (True, 0.97)])
def test_detections(regular, threshold):
    rng = np.random.default_rng(3)
    options = {"max_detections": 8, "max_classes_per_detection": 1, "num_classes": 3, "use_regular_nms": regular}
    options |= {"nms_score_threshold": threshold, "nms_iou_threshold": 0.2, "detections_per_class": 3}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    inputs = [T((1, 40, 4)), T((1, 40, 4), "uint8", 1 / 255), rng.uniform(0.2, 0.8, (40, 4)).astype(np.float32)]
    packed = needs_module("flatbuffers.flexbuffers").Dumps(options)
    data, arrays = single("TFLite_Detection_PostProcess", inputs, [T(), T(), T(), T()], packed)
    assert_agrees(data, arrays, run=None if regular else polyc.compile(polyc.from_tflite(data)))


def test_one_error_lists_all_that_is_missing():
    x, a, b, y = T((4,)), T((4,), "complex64"), T((4,)), T((4,))
    branch = table("IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=1)
    operators = [op("RFFT2D", [x], [a]), op("Mine", [x], [b]), op("IF", [np.array(True), b], [y], branch)]
    with pytest.raises(UnsupportedError) as caught:
        polyc.from_tflite(build(([x], operators, [y]), function("UNIQUE", T((4,)))))
    listed = re.findall(r"  (.*) \(", str(caught.value))
    assert listed == ["RFFT2D", "UNIQUE", "custom Mine", "tensors of type COMPLEX64"]


def test_floats_are_never_truncated_for_want_of_a_scale():
    with pytest.raises(UnsupportedError, match="TANH at t1: a result of int8 that has no scale"):
        polyc.from_tflite(build(function("TANH", T((6,), "int8", 0.1), out=T((6,), "int8"))))


def test_a_shape_from_the_data_is_refused_by_name():
    with pytest.raises(UnsupportedError, match="RESHAPE at y needs a size or a value that is known only at the call"):
        polyc.from_tflite(build(function("RESHAPE", T((6,)), T((2,), "int32"), out=T(name="y"))))


@pytest.mark.parametrize("content", [b"", b"TFL3", b"\x08\x09\x12\x07pytorch" * 9])
def test_a_file_of_another_format(content, tmp_path):
    (tmp_path / "other.tflite").write_bytes(content)
    with pytest.raises(InvalidModelError, match="other.tflite is not a TFLite file"):
        polyc.from_tflite(tmp_path / "other.tflite")


def test_a_truncated_file():
    data = build(function("MAXIMUM", T((40,)), floats(40)))
    for length in range(8, len(data) - 8, 7):
        with pytest.raises(InvalidModelError, match="truncated or damaged"):
            polyc.from_tflite(data[:length])


@pytest.mark.parametrize(
    "broken, message",
    [
        (function("MAXIMUM", T((4,)), T((4,), data=floats(3))), "truncated or damaged"),
        (function("SOFTMAX", T((4,))), "SOFTMAX at t1: its options are missing"),
        (function("TRANSPOSE", T((4,))), "TRANSPOSE at t1: it cannot have 1 inputs"),
        (function("NEG", T((4,)), T((4,))), "NEG at t2"),
        (([], *function("NEG", T((4,)))[1:]), "t0 is read before it has a value"),
        (function("IF", T((), "bool"), options=table("IfOptions")), "calls itself"),
    ],
)
def test_a_model_that_breaks_the_rules(broken, message):
    with pytest.raises((InvalidModelError, UnsupportedError), match=message):
        polyc.from_tflite(build(broken))


def test_the_manual_lists_the_operators():
    page = (Path(polyc.__file__).parent.parent / "docs" / "tflite.md").read_text()
    listed = " ".join(re.findall(r"`(.*?)`", page.partition("## Operators")[2].partition("## Errors")[0])).split()
    converters = needs_module("polyc.frontend.tflite.registry", "ai-edge-litert").CONVERTERS
    assert sorted(listed) == sorted(name.removeprefix("custom ") for name in converters)
