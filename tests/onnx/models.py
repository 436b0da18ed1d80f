"""Models written in ONNX's text format, and ONNX Runtime as their judge."""

import numpy as np

import polyc
from tests.needs import needs_module

onnx, onnxruntime = needs_module("onnx"), needs_module("onnxruntime")


def parse(text, opset=20, domains="", **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}{domains}]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items())
    return model


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def judged(model, *inputs):
    """ONNX Runtime's outputs, from the graph as it is written."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {value.name: np.asarray(x) for value, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_agrees(model, *calls, run=None, tolerance=1e-5):
    """Each call is a list of inputs. Floats may differ by `tolerance` of the largest output. Returns what ran."""
    run = run or polyc.compile(polyc.from_onnx(model))
    for inputs in calls:
        found = run(*inputs)
        for a, b in zip(found if isinstance(found, tuple) else [found], judged(model, *inputs), strict=True):
            slack = tolerance * np.abs(b).max(initial=0) if b.dtype.kind == "f" else 0
            np.testing.assert_allclose(a, b, 0, slack, strict=True)
    return run
