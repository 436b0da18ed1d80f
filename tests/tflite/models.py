"""Small TFLite files, built with the format's schema, and LiteRT's results for them."""

from dataclasses import dataclass

import numpy as np

import polyc
from tests.needs import needs_module

schema = needs_module("ai_edge_litert.schema_py_generated", "ai-edge-litert")
Interpreter = needs_module("ai_edge_litert.interpreter", "ai-edge-litert").Interpreter
flatbuffers = needs_module("flatbuffers")

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
FUSED = schema.ActivationFunctionType
FIRST_VERSIONS = {"BROADCAST_TO": 2}


def table(kind, **fields):
    result = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(result).keys()
    vars(result).update(fields)
    return result


@dataclass(eq=False)
class T:
    """A tensor. It is a constant if it has `data`, and is quantized if it has a `scale`."""

    shape: tuple = ()
    dtype: str = "float32"
    scale: object = None
    zero: int = 0
    axis: int = 0
    data: np.ndarray = None
    name: str = None
    fields: dict = None


def constant(data, scale=None, zero=0, axis=0):
    data = np.asarray(data, np.int32 if isinstance(data, int | list) else None)
    return T(data.shape, data.dtype.name, scale, zero, axis, data)


def op(name, inputs, outputs, options=None):
    """An input may also be an array or a list, for a constant, or None. A name not in the schema is a custom one."""
    return name, [x if x is None or isinstance(x, T) else constant(x) for x in inputs], outputs, options


def build(*functions, signatures=()):
    """Each function is (inputs, operators, outputs). `signatures` name the first few, whose inputs become a, b, c."""
    model = table("Model", version=3, buffers=[table("Buffer")], operatorCodes=[], subgraphs=[], signatureDefs=[])
    for inputs, operators, outputs in functions:
        graph = table("SubGraph", tensors=[], operators=[])
        used = [*inputs, *(x for _, reads, writes, _ in operators for x in (*reads, *writes) if x), *outputs]
        number = {x: n for n, x in enumerate(dict.fromkeys(used))}
        graph.tensors = [_tensor(model, x, n) for x, n in number.items()]
        graph.inputs, graph.outputs = [number[x] for x in inputs], [number[x] for x in outputs]
        graph.operators = [_operator(model, number, *operator) for operator in operators]
        model.subgraphs.append(graph)
    for n, (key, graph) in enumerate(zip(signatures, model.subgraphs)):
        inputs, outputs = (
            [table("TensorMap", name=name, tensorIndex=index) for name, index in zip(names, side)]
            for names, side in (("abc", graph.inputs), ("xyz", graph.outputs))
        )
        entry = table("SignatureDef", signatureKey=key, subgraphIndex=n, inputs=inputs, outputs=outputs)
        model.signatureDefs.append(entry)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _tensor(model, x, number):
    tensor = table("Tensor", name=x.name or f"t{number}", type=getattr(schema.TensorType, x.dtype.upper()))
    tensor.shape = [1 if size < 0 else size for size in x.shape]
    tensor.shapeSignature = list(x.shape) if -1 in x.shape else None
    if x.data is not None:
        tensor.buffer = len(model.buffers)
        model.buffers.append(table("Buffer", data=np.frombuffer(x.data.tobytes(), np.uint8)))
    if x.scale is not None:
        scale = np.ravel(x.scale).tolist()
        form = {"scale": scale, "zeroPoint": [x.zero] * len(scale), "quantizedDimension": x.axis}
        tensor.quantization = table("QuantizationParameters", **form)
    vars(tensor).update(x.fields or {})
    return tensor


def _operator(model, number, name, inputs, outputs, options):
    code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    result = table("Operator", opcodeIndex=len(model.operatorCodes))
    model.operatorCodes.append(table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
    model.operatorCodes[-1].version = FIRST_VERSIONS.get(name, 1)
    if code == schema.BuiltinOperator.CUSTOM:
        model.operatorCodes[-1].customCode, result.customOptions = name, options and list(options)
    elif options is not None:
        kind = type(options).__name__.removesuffix("T")
        if hasattr(schema.BuiltinOptions, kind):
            result.builtinOptions, result.builtinOptionsType = options, getattr(schema.BuiltinOptions, kind)
        else:
            result.builtinOptions2, result.builtinOptions2Type = options, getattr(schema.BuiltinOptions2, kind)
    result.inputs, result.outputs = [number.get(x, -1) for x in inputs], [number[x] for x in outputs]
    return result


def single(name, inputs, outputs, options=None):
    """The file of one operator, and examples of its inputs."""
    operator = op(name, inputs, outputs, options)
    given = [x for x in operator[1] if x and x.data is None and not x.fields]
    rng = np.random.default_rng(0)
    return build((given, [operator], outputs)), [example(x, rng) for x in given]


def example(x, rng):
    if x.dtype.startswith("float"):
        return np.asarray(3 * rng.standard_normal(x.shape), x.dtype)
    if x.dtype == "bool":
        return np.asarray(rng.random(x.shape) < 0.5)
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if x.scale else (-20, 20)
    return rng.integers(low, high, x.shape, x.dtype, endpoint=True)


def litert(data, arrays, interpreter=None):
    """Pass an `interpreter` that is ready to keep its state."""
    if interpreter is None:
        interpreter = Interpreter(model_content=data, num_threads=1)
        for detail, array in zip(interpreter.get_input_details(), arrays):
            interpreter.resize_tensor_input(detail["index"], array.shape)
        interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), arrays, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def assert_agrees(data, arrays, *, run=None, steps=0, tolerance=2e-5):
    """`run` defaults to the graph's evaluation. Floats are compared relative to the largest."""
    results = (run or polyc.from_tflite(data).evaluate)(*arrays)
    for actual, wanted in zip(results if isinstance(results, tuple) else [results], litert(data, arrays), strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        bound = tolerance * np.abs(wanted[np.isfinite(wanted)]).max() if wanted.dtype.kind == "f" else steps
        np.testing.assert_allclose(actual.astype(float), wanted.astype(float), rtol=0, atol=bound)
