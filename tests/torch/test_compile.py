"""torch.compile(module, backend="polyc")."""

import configparser
import warnings
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from tests.needs import needs_module

torch = needs_module("torch")
torch_backend = needs_module("polyc.api.torch_backend")
nn = torch.nn


@pytest.fixture(autouse=True)
def models(monkeypatch):
    """Every model that the backend compiles. A fallback is an error, unless a test expects it."""
    made, compile_graph = [], torch_backend.compile_graph

    def recorded(graph, **options):
        made.append(compile_graph(graph, **options))
        return made[-1]

    monkeypatch.setattr(torch_backend, "compile_graph", recorded)
    monkeypatch.setattr(torch_backend, "_reported", set())
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("error", torch_backend.FallbackWarning)
        yield made


def compiled(module, **settings):
    return torch.compile(module, backend=torch_backend.backend, **settings)


def test_the_entry_point_names_the_backend():
    (setup := configparser.ConfigParser()).read(Path(__file__).parents[2] / "setup.cfg")
    name, _, value = setup["options.entry_points"]["torch_dynamo_backends"].strip().partition(" = ")
    assert (name, EntryPoint(name, value, "torch_dynamo_backends").load()) == ("polyc", torch_backend.backend)


def test_a_convolutional_network_is_one_model_with_its_weights_built_in(models):
    layers = [
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(72, 5),
    ]
    module, x = nn.Sequential(*layers), torch.randn(2, 3, 6, 6)
    module(x)
    run = compiled(module.eval())
    for _ in range(2):
        torch.testing.assert_close(run(x), module(x))
    assert [len(model.graph.inputs) for model in models] == [1]


def test_changed_weights_are_seen(models):
    module, x = nn.Linear(4, 3), torch.randn(2, 4)
    run = compiled(module)
    changes = [
        lambda: None,
        lambda: module.weight[1, 2].add_(1),
        lambda: module.weight.data.mul_(2),
        lambda: module.load_state_dict(nn.Linear(4, 3).state_dict()),
        lambda: setattr(module, "bias", nn.Parameter(torch.ones(3))),
    ]
    for change in changes:
        change()
        torch.testing.assert_close(run(x), module(x))
    assert [len(model.graph.inputs) for model in models] == [1, 1, 1, 3]


@pytest.mark.parametrize("weights", ["checked", "inputs"])
def test_an_uncounted_write_to_one_element_is_seen(weights):
    module, x = nn.Linear(64, 48), torch.ones(2, 64)
    run = compiled(module, options={"weights": weights})
    run(x)
    module.weight.data[17, 5] += 1
    torch.testing.assert_close(run(x), module(x))


def test_trusted_weights_are_not_read_again(models, monkeypatch):
    monkeypatch.delattr(torch_backend, "checksum")
    module, x = nn.Linear(4, 3), torch.randn(2, 4)
    run = compiled(module, options={"weights": "trusted"})
    for _ in range(2):
        torch.testing.assert_close(run(x), module(x))
        module.weight.add_(1)
    assert len(models) == 2


def test_sizes_may_change(models):
    def function(x, n):
        return (x.reshape(-1) * n + torch.arange(x.numel()))[1:].softmax(0)

    run = compiled(function, dynamic=True)
    for rows in (3, 4, 6, 7):
        x = torch.randn(rows, 5)
        torch.testing.assert_close(run(x, rows + 5), function(x, rows + 5))
    assert len(models) == 1


def test_what_polyc_lacks_stays_with_pytorch_and_is_reported_once(models):
    def function(x):
        return torch.special.i0(x + 1).relu().t() @ torch.special.i0(x * 2)

    run, x = compiled(function), torch.randn(3, 4)
    with pytest.warns(torch_backend.FallbackWarning, match="aten.i0") as caught:
        for _ in range(2):
            torch.testing.assert_close(run(x), function(x))
    assert sum(warning.category is torch_backend.FallbackWarning for warning in caught) == 1
    assert len(models) == 2


def test_gradients_are_right():
    module, x = nn.Linear(4, 3), torch.randn(2, 4, requires_grad=True)
    with torch.enable_grad():
        with pytest.warns(torch_backend.FallbackWarning, match="gradients"):
            found = torch.autograd.grad(compiled(module)(x).square().sum(), [x, module.weight])
        torch.testing.assert_close(found, torch.autograd.grad(module(x).square().sum(), [x, module.weight]))


def test_mutation_aliasing_and_strides_are_kept():
    def function(x, total):
        total += x.sum(0)
        doubled = x * 2
        return x[1:], doubled, doubled[1]

    x, totals = torch.randn(4, 3).t(), [torch.ones(4), torch.ones(4)]
    found = compiled(function)(x, totals[0])
    torch.testing.assert_close((found, totals[0]), (function(x, totals[1]), totals[1]), check_stride=True)
    assert (found[0].data_ptr(), found[2].data_ptr()) == (x[1:].data_ptr(), found[1][1].data_ptr())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_are_not_copied(dtype, monkeypatch):
    addresses, call = [], torch_backend.PlannedModel.__call__

    def recorded(model, array):
        result = call(model, array)
        addresses.extend(x.ctypes.data for x in (array, result) if x.flags.c_contiguous)
        return result

    monkeypatch.setattr(torch_backend.PlannedModel, "__call__", recorded)
    x = torch.randn(2, 3, 4, 5).to(dtype, memory_format=torch.channels_last)
    result = compiled(lambda x: x.relu() + 1)(x)
    torch.testing.assert_close(result, x.relu() + 1)
    assert addresses == [x.data_ptr(), result.data_ptr()]


@pytest.mark.parametrize(
    "function",
    [lambda x, n: x * n, lambda x, n: (x + (n - 4) // 3, torch.full((2,), n % 5 - abs(n))), lambda x, n: x[n:] * n],
)
def test_an_integer_argument_may_turn_negative(function):
    run, x = compiled(function), torch.arange(9)
    for n in (2, 3, -1, -7, 0, 5, 2**40, -(2**62)):
        torch.testing.assert_close(run(x, n), function(x, n))


def test_an_integer_argument_may_be_any_int64():
    run, x = compiled(lambda x, n: x ^ n), torch.arange(3)
    for n in (2, 3, 2**63 - 1, -(2**63)):
        assert torch.equal(run(x, n), x ^ n)


def test_every_mode_of_pytorch_is_taken():
    for mode in ("reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"):
        assert compiled(lambda x: x + 1, mode=mode)(torch.ones(1)).item() == 2
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="mode must be one of"):
        compiled(lambda x: x + 2, mode="strict")(torch.ones(1))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a // b,
        lambda a, b: (a % b).sum(),
        lambda a, b: torch.fmod(a.to(torch.uint8), b.to(torch.uint8)),
        lambda a, b: torch.div(a[:, None], b, rounding_mode="trunc"),
        lambda a, b: torch.where(b != 0, 7 // b, a),
        lambda a, b: a // b[35],
    ],
)
def test_an_integer_division_by_zero_raises(function):
    run, a, b = compiled(function), torch.arange(-20, 20), torch.arange(-39, 41, 2)
    torch.testing.assert_close(run(a, b), function(a, b))
    b[35] = 0
    for call in (function, run):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            call(a, b)


def test_a_constant_zero_divisor_raises_only_if_something_is_divided():
    run = compiled(lambda a: a // 0)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run(torch.arange(3))
    assert run(torch.arange(0)).shape == (0,)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_results_inputs_and_weights_can_be_resized(dtype):
    module, x = nn.Linear(4, 3, dtype=dtype).requires_grad_(False), torch.randn(2, 4, dtype=dtype)
    for tensor in (compiled(module)(x), x, module.weight):
        before = tensor.flatten().clone()
        assert torch.equal(tensor.resize_(1000)[: len(before)], before)
