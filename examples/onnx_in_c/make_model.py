"""Writes a small convolutional network with random weights, some images, and the results of ONNX's own evaluator."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

rng = np.random.default_rng(0)
weights = {"filters": (8, 3, 3, 3), "dense": (8, 10)}
graph = helper.make_graph(
    [
        helper.make_node("Conv", ["images", "filters"], ["features"], pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["features"], ["active"]),
        helper.make_node("GlobalAveragePool", ["active"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("MatMul", ["flat", "dense"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["probabilities"]),
    ],
    "classifier",
    [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, 16, 16])],
    [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10])],
    [numpy_helper.from_array(rng.standard_normal(shape, np.float32) / 2, name) for name, shape in weights.items()],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
images = rng.standard_normal((4, 3, 16, 16), np.float32) + rng.standard_normal((4, 3, 1, 1), np.float32)
images.tofile("images.bin")
ReferenceEvaluator(model).run(None, {"images": images})[0].tofile("expected.bin")
onnx.save(model, "classifier.onnx")
