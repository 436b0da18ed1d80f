"""ONNX's own node tests: the smallest supported one of each operator, through compiled code."""

import pytest

import polyc
from tests.needs import needs_module

conformance = needs_module("tests.onnx.conformance", "onnx")


def claimed():
    """The operators of which the manual says that some test passes."""
    rows = [line.split("|") for line in conformance.TABLE.search(conformance.PAGE.read_text())[0].splitlines()[4:]]
    return [row[1].strip() for row in rows if not row[2].startswith(" 0 ")]


def size(case):
    return len(case.model.graph.node), sum(conformance.as_array(x).size or 1 << 20 for x in case.data_sets[0][1])


def test_a_sample_of_each_operator():
    failures, operators = {}, claimed()
    for operator in operators:
        cases = conformance.cases_by_operator()[operator]
        results = (conformance.outcome(case) for case in sorted(filter(has_tensor_outputs, cases), key=size))
        status, message = next((r for r in results if r[0] != conformance.UNSUPPORTED), (conformance.UNSUPPORTED, ""))
        if status != conformance.PASSED:
            failures[operator] = f"{status}: {message}"
    assert len(operators) > 150 and not failures


def has_tensor_outputs(case):
    return all(value.type.HasField("tensor_type") for value in case.model.graph.output)


def test_the_backend_has_the_standard_interface():
    model = conformance.onnx.parser.parse_model(
        '<opset_import: ["" : 20]> g (float[2] a, float[2] b) => (float[2] c) { c = Sub(a, b) }'
    )
    a, b = conformance.np.float32([[5, 7], [1, 2]])
    backend = conformance.onnx_backend
    assert (
        backend.run_model(model, [a, b])[0].tolist()
        == backend.prepare(model).run({"b": b, "a": a})["c"].tolist()
        == [4, 5]
    )
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:0")
    with pytest.raises(polyc.UnsupportedError, match="CUDA"):
        backend.prepare(model, "CUDA")
