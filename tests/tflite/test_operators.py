"""Each operator's graph, evaluated with NumPy, against LiteRT."""

import itertools
import struct

import numpy as np
import pytest

from tests.tflite.models import FUSED, SAME, VALID, T, assert_agrees, constant, single, table

RNG = np.random.default_rng(1)
IMAGE = (2, 7, 6, 4)
STATE = {"isVariable": True}


def floats(*shape):
    return RNG.standard_normal(shape, np.float32) / 2


def ints(*shape):
    return T(shape, "int32")


def bools(*shape):
    return T(shape, "bool")


def case(name, inputs, kind=None, out=None, **options):
    outputs = out if isinstance(out, list) else [out or T()]
    return pytest.param(name, inputs, outputs, kind and table(f"{kind}Options", **options), id=name)


def image():
    return T(IMAGE)


def lstm_inputs(x, *, coupled=False, extras=False):
    width, outputs, batch = 5, 3 if extras else 5, 2

    def gates(*shape, count=4):
        return [None if coupled and n == 0 else floats(*shape) for n in range(count)]

    peepholes = gates(width, count=3) if extras else [None] * 3
    projection = [floats(outputs, width), floats(outputs)] if extras else [None] * 2
    states = [T((batch, outputs), fields=STATE), T((batch, width), fields=STATE)]
    weights = [*gates(width, 4), *gates(width, outputs), *peepholes, *gates(width), *projection]
    return [x, *weights, *states, *(gates(width) if extras else [None] * 4)]


UNARY = "ABS NEG EXP SIN COS TANH LOGISTIC RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 ELU HARD_SWISH SQUARE".split()
ROUNDINGS = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
STRIDES = {"strideH": 2, "strideW": 3}
WINDOW = {"filterHeight": 3, "filterWidth": 2, "strideH": 2, "strideW": 1}
LSTM = {"kind": "UnidirectionalSequenceLSTM", "fusedActivationFunction": FUSED.TANH}

PLAIN = [
    *(case(name, [image()]) for name in (*UNARY, "FLOOR", "CEIL", "ROUND", "SIGN", "LOG_SOFTMAX", "ZEROS_LIKE")),
    *(case(name, [np.abs(floats(9))]) for name in ("LOG", "SQRT", "RSQRT")),
    *(case(name, [image(), T((6, 1))]) for name in "MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD".split()),
    *(
        case(name.upper(), [image(), T((4,))], name, fusedActivationFunction=activation)
        for name, activation in zip(("Add", "Sub", "Mul", "Div"), range(4))
    ),
    *(case(name, [ints(9), [3, -4, 5] * 3], out=ints()) for name in ("FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR")),
    case("DIV", [ints(9), [3, -4, 5] * 3], "Div", ints()),
    case("ADD", [ints(9), ints(9)], "Add", ints(), fusedActivationFunction=FUSED.RELU6),
    case("RIGHT_SHIFT", [ints(3), [0, 1, 3]], out=ints()),
    case("POW", [np.abs(floats(9)), T((9,))]),
    case("ATAN2", [image(), image()]),
    case("ADD_N", [image(), image(), image()]),
    case("PRELU", [image(), floats(1, 1, 4)]),
    case("LEAKY_RELU", [image()], "LeakyRelu", alpha=0.3),
    *(case("GELU", [image()], "Gelu", approximate=flag) for flag in (False, True)),
    *(
        case(name, [ints(40, 1), ints(9)], out=bools())
        for name in "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL".split()
    ),
    *(case(name, [bools(9), bools(9)], out=bools()) for name in ("LOGICAL_AND", "LOGICAL_OR")),
    case("LOGICAL_NOT", [bools(9)], out=bools()),
    case("SELECT", [bools(5), T((5, 5)), T((5, 5))]),
    case("SELECT_V2", [bools(5), T((5, 5)), T((5, 1))]),
    case("CAST", [image()], out=ints()),
    case("DEQUANTIZE", [T((9,), "float16")]),
    *(case(name, [image(), [1, -1, 1]], "Reducer") for name in "SUM MEAN REDUCE_MAX REDUCE_MIN".split()),
    case("REDUCE_PROD", [image(), [0]], "Reducer", keepDims=True),
    case("MEAN", [ints(9, 4), [1]], "Reducer", ints()),
    *(case(name, [bools(9, 2), [1]], "Reducer", bools()) for name in ("REDUCE_ANY", "REDUCE_ALL")),
    case("ARG_MAX", [ints(9, 30), [1]], "ArgMax", ints(), outputType=2),
    case("ARG_MIN", [ints(30, 9), [0]], "ArgMin", T((), "int64"), outputType=4),
    case("TOPK_V2", [T((3, 9)), 4], out=[T(), ints()]),
    case("CUMSUM", [image(), 1], "Cumsum", exclusive=True, reverse=True),
    case("SOFTMAX", [image()], "Softmax", beta=0.5),
    case("L2_NORMALIZATION", [image()], "L2Norm"),
    case("LOCAL_RESPONSE_NORMALIZATION", [image()], "LocalResponseNormalization", radius=1, bias=2, alpha=1, beta=0.7),
    case("FULLY_CONNECTED", [image(), floats(5, 24), None], "FullyConnected"),
    case("FULLY_CONNECTED", [image(), floats(5, 4), floats(5)], "FullyConnected", keepNumDims=True),
    case("BATCH_MATMUL", [T((2, 1, 4, 3)), T((3, 5, 4))], "BatchMatMul", adjX=True, adjY=True),
    *(case("CONV_2D", [image(), floats(6, 3, 2, 4), floats(6)], "Conv2D", padding=p, **STRIDES) for p in (SAME, VALID)),
    case("CONV_2D", [image(), floats(6, 2, 3, 2), floats(6)], "Conv2D", strideH=1, strideW=1, dilationHFactor=3),
    case(
        "DEPTHWISE_CONV_2D", [image(), floats(1, 3, 3, 8), floats(8)], "DepthwiseConv2D", depthMultiplier=2, **STRIDES
    ),
    case("CONV_3D", [T((1, 4, 5, 6, 2)), floats(2, 3, 2, 2, 3), floats(3)], "Conv3D", strideD=1, **STRIDES),
    *(
        case("TRANSPOSE_CONV", [shape, floats(3, 3, 4, 4), image(), floats(3)], "TransposeConv", padding=p, **STRIDES)
        for p, shape in ((SAME, [2, 14, 18, 3]), (SAME, [2, 13, 16, 3]), (VALID, [2, 16, 19, 3]))
    ),
    pytest.param(
        "Convolution2DTransposeBias",
        [image(), floats(3, 2, 2, 4), floats(3)],
        [T((2, 14, 12, 3))],
        struct.pack("<3i", 1, 2, 2),
        id="Convolution2DTransposeBias",
    ),
    *(
        case(f"{name}_POOL_2D", [image()], "Pool2D", padding=padding, **WINDOW)
        for name, padding in itertools.product(("MAX", "AVERAGE", "L2"), (SAME, VALID))
    ),
    *(
        case(name, [image(), size], kind, **rounding)
        for name, kind in (("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"))
        for size, rounding in itertools.product(([14, 12], [5, 11], [1, 4]), ROUNDINGS)
    ),
    case("UNIDIRECTIONAL_SEQUENCE_LSTM", lstm_inputs(T((2, 6, 4))), **LSTM),
    case("UNIDIRECTIONAL_SEQUENCE_LSTM", lstm_inputs(T((6, 2, 4)), coupled=True), timeMajor=True, cellClip=0.5, **LSTM),
    case("UNIDIRECTIONAL_SEQUENCE_LSTM", lstm_inputs(T((2, 6, 4)), extras=True), projClip=0.6, **LSTM),
    case(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        [T((2, 6, 4)), floats(5, 4), floats(5, 5), floats(5), T((2, 5), fields=STATE)],
        "SequenceRNN",
        fusedActivationFunction=FUSED.RELU,
    ),
    case("SHAPE", [image()], "Shape", ints(), outType=2),
    case("RANK", [image()], out=ints()),
    case("RESHAPE", [image(), [-1, 8]]),
    case("RESHAPE", [image()], "Reshape", newShape=[3, -1]),
    case("SQUEEZE", [T((1, 3, 1))], "Squeeze"),
    case("SQUEEZE", [T((1, 3, 1))], "Squeeze", squeezeDims=[-1]),
    case("EXPAND_DIMS", [image(), -2]),
    case("TRANSPOSE", [image(), [2, 0, 3, 1]]),
    case("BROADCAST_TO", [T((3, 1)), [2, 3, 4]]),
    case("BROADCAST_ARGS", [[3, 1], [2, 1, 4]], out=ints()),
    case("FILL", [[2, 3], T()]),
    case("RANGE", [9, -2, -3], out=ints()),
    case("RANGE", [np.float32(1), np.float32(2.1), np.float32(0.25)]),
    case("TILE", [T((2, 3)), [3, 2]]),
    case("CONCATENATION", [T((2, 3)), T((2, 1))], "Concatenation", axis=-1),
    case("PACK", [image(), image()], "Pack", valuesCount=2, axis=-2),
    case("UNPACK", [T((3, 2))], "Unpack", [T(), T()], num=2, axis=1),
    case("SPLIT", [2, image()], "Split", [T(), T(), T()], numSplits=3),
    case("SPLIT_V", [image(), [2, -1, 1], 1], "SplitV", [T(), T(), T()], numSplits=3),
    case("SLICE", [image(), [1, 2, 0, 1], [1, -1, 3, 2]]),
    case("STRIDED_SLICE", [image(), [1, -2, 0], [2, 0, 99], [1, -2, 2]], "StridedSlice", shrinkAxisMask=1),
    case("STRIDED_SLICE", [image(), [1, 3], [0, 0], [1, -1]], "StridedSlice", beginMask=1, endMask=3),
    case("STRIDED_SLICE", [image(), [0, 0, 1], [0, 0, 3], [1, 1, 1]], "StridedSlice", ellipsisMask=1, newAxisMask=2),
    case("STRIDED_SLICE", [T((9,)), [2], [3], [1]], "StridedSlice", offset=True),
    case("DYNAMIC_UPDATE_SLICE", [T((5, 6)), T((2, 3)), [1, 9]]),
    case("REVERSE_V2", [image(), [2]]),
    case("PAD", [T((2, 3)), [[1, 0], [2, 3]]]),
    case("PADV2", [T((2, 3)), [[1, 0], [2, 3]], np.float32(7)]),
    *(case("MIRROR_PAD", [T((3, 4)), [[1, 0], [2, 3]]], "MirrorPad", mode=mode) for mode in (0, 1)),
    case("GATHER", [image(), [[5, 0], [1, 1]]], "Gather", axis=-2),
    case("GATHER", [image(), [[5, 0, 2], [1, 1, 3]]], "Gather", axis=2, batchDims=1),
    case("GATHER_ND", [image(), [[1, 6], [0, 2], [1, 0]]]),
    case("SCATTER_ND", [[[2], [0], [2]], T((3, 4)), [5, 4]]),
    case("EMBEDDING_LOOKUP", [[3, 0, 3], T((5, 4))]),
    case("ONE_HOT", [[[0, 2], [-1, 1]], 3, np.float32(5), np.float32(-1)], "OneHot", axis=1),
    case("DEPTH_TO_SPACE", [T((2, 3, 2, 8))], "DepthToSpace", blockSize=2),
    case("SPACE_TO_DEPTH", [T((2, 4, 6, 3))], "SpaceToDepth", blockSize=2),
    case("SPACE_TO_BATCH_ND", [image(), [2, 3], [[1, 0], [1, 2]]]),
    case("BATCH_TO_SPACE_ND", [T((12, 2, 3, 2)), [2, 3], [[1, 0], [1, 2]]]),
]


@pytest.mark.parametrize("name, inputs, outputs, options", PLAIN)
def test_an_operator_agrees_with_litert(name, inputs, outputs, options):
    assert_agrees(*single(name, inputs, outputs, options))


def weights(dtype, shape, axis=0):
    """int8 weights have a scale for each channel, and uint8 ones a zero point."""
    if dtype == "uint8":
        return constant(RNG.integers(0, 256, shape, np.uint8), 0.004, 120)
    scales = RNG.uniform(0.002, 0.006, shape[axis]).astype(np.float32)
    return constant(RNG.integers(-127, 128, shape, np.int8), scales, 0, axis)


def quantized_cases(dtype):
    middle = 128 if dtype == "uint8" else 0

    def q(shape=(), scale=0.047, zero=-9):
        return T(shape, dtype, scale, middle + zero)

    def layer(shape, axis=0):
        w = weights(dtype, shape, axis)
        return w, constant(RNG.integers(-3000, 3000, shape[axis], np.int32), np.float32(0.047) * w.scale)

    six = {"fusedActivationFunction": FUSED.RELU6}
    w, bias = layer((3, 3, 3, 4))
    return [
        case("CONV_2D", [q(IMAGE), *layer((6, 3, 3, 4))], "Conv2D", q(scale=0.09), **STRIDES, **six),
        case(
            "DEPTHWISE_CONV_2D",
            [q(IMAGE), *layer((1, 3, 3, 4), 3)],
            "DepthwiseConv2D",
            q(),
            depthMultiplier=1,
            **STRIDES,
        ),
        case("TRANSPOSE_CONV", [[2, 14, 18, 3], w, q(IMAGE), bias], "TransposeConv", q(scale=0.1), **STRIDES),
        case("FULLY_CONNECTED", [q((9, 24)), *layer((5, 24))], "FullyConnected", q(scale=0.1)),
        case("ADD", [q(IMAGE), q(IMAGE, 0.02, 30)], "Add", q(scale=0.06), **six),
        case("SUB", [q(IMAGE), q((4,), 0.02, 30)], "Sub", q(scale=0.06)),
        case("MUL", [q(IMAGE), q(IMAGE, 0.02, 30)], "Mul", q(scale=0.11)),
        *(case(name, [q(IMAGE)], "Pool2D", q(), **WINDOW, **six) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")),
        case("MEAN", [q(IMAGE), [1, 2]], "Reducer", q(scale=0.01), keepDims=True),
        *(case(name, [q(IMAGE)], out=q(scale=0.03)) for name in ("RELU", "RELU6", "HARD_SWISH", "QUANTIZE")),
        case("LEAKY_RELU", [q(IMAGE)], "LeakyRelu", q(scale=0.03), alpha=0.2),
        case("LOGISTIC", [q(IMAGE)], out=q(scale=1 / 256, zero=-128)),
        case("TANH", [q(IMAGE)], out=q(scale=1 / 128, zero=0)),
        case("SOFTMAX", [q(IMAGE)], "Softmax", q(scale=1 / 256, zero=-128), beta=1),
        case("QUANTIZE", [image()], out=q()),
        case("DEQUANTIZE", [q(IMAGE)]),
        case("PAD", [q((2, 3)), [[1, 0], [2, 3]]], out=q()),
        case("CONCATENATION", [q((2, 9)), q((1, 9), 0.02 if middle else 0.047)], "Concatenation", q()),
        case("RESIZE_BILINEAR", [q(IMAGE), [14, 9]], "ResizeBilinear", q(), halfPixelCenters=True),
        case("ARG_MAX", [q(IMAGE), [3]], "ArgMax", ints(), outputType=2),
    ]


ONE_STEP = [
    *quantized_cases("int8"),
    *quantized_cases("uint8"),
    case("QUANTIZE", [T((99,), "uint8", 0.1, 128)], out=T((), "int8", 0.1, 0)),
    case(
        "BATCH_MATMUL", [T((2, 3, 8), "int8", 0.1, 3), T((2, 8, 5), "int8", 0.1, -7)], "BatchMatMul", T((), "int8", 3)
    ),
    case(
        "FULLY_CONNECTED",
        [T((9, 24), "int16", 1e-4), weights("int8", (5, 24)), None],
        "FullyConnected",
        T((), "int16", 4e-4),
    ),
    case("EMBEDDING_LOOKUP", [[3, 0, 3], weights("int8", (5, 4))]),
]


@pytest.mark.parametrize("name, inputs, outputs, options", ONE_STEP)
def test_a_quantized_operator_is_within_a_step_of_litert(name, inputs, outputs, options):
    assert_agrees(*single(name, inputs, outputs, options), steps=1 if outputs[0].scale else 0)


DYNAMIC_RANGE = [
    case("BATCH_MATMUL", [T((2, 3, 24)), weights("int8", (24, 5), 1)], "BatchMatMul"),
    case("BATCH_MATMUL", [T((2, 3, 24)), weights("int8", (5, 24))], "BatchMatMul", adjY=True),
    case("TRANSPOSE_CONV", [[2, 14, 18, 3], weights("int8", (3, 3, 3, 4)), image()], "TransposeConv", **STRIDES),
    case("FULLY_CONNECTED", [T((9, 24)), weights("int8", (5, 24)), floats(5)], "FullyConnected"),
    case("CONV_2D", [image(), weights("int8", (6, 3, 3, 4)), floats(6)], "Conv2D", **STRIDES),
    case(
        "DEPTHWISE_CONV_2D",
        [image(), weights("int8", (1, 3, 3, 4), 3), floats(4)],
        "DepthwiseConv2D",
        depthMultiplier=1,
        **STRIDES,
    ),
]


@pytest.mark.parametrize("name, inputs, outputs, options", DYNAMIC_RANGE)
def test_float_inputs_of_quantized_weights_are_rounded_as_in_litert(name, inputs, outputs, options):
    assert_agrees(*single(name, inputs, outputs, options))
