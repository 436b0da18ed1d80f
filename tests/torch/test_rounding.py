"""Element-wise operators give the bits that PyTorch gives."""

import pytest

from tests.needs import needs_module

torch = needs_module("torch")
torch_backend = needs_module("polyc.api.torch_backend")
F = torch.nn.functional


def arithmetic(a, b, c, counts, single):
    return {
        "numbers": torch.stack([a + 0.3, 0.3 - a, a * 0.3, a / 0.3, 0.3 / a, a % 0.3, a.fmod(0.3), a // 0.03]),
        "single": torch.stack([a + single, a * single, single * a, a / single, single / a]),
        "integers": torch.stack([a + counts, a * counts, a / counts]),
        "products": torch.stack([a * b + c, a * a - b * b, a * 0.3 * b * 0.7]),
        "quotients": torch.stack([a / b[0], a / 49, a / b[:, :1]]),
        "floor": a // (b / 64),
        "trunc": torch.stack([torch.div(a, divisor, rounding_mode="trunc") for divisor in (b / 64, 0.03)]),
        "alpha": torch.stack([torch.add(a, b, alpha=0.3), torch.sub(a, b, alpha=0.3)]),
        "addcmul": torch.addcmul(a, b, c, value=0.3),
        "addcdiv": a.addcdiv(b, c, value=0.3),
        "lerp": torch.stack([torch.lerp(a, b, 0.3), torch.lerp(a, b, c)]),
        "powers": torch.stack([a**2, a**3, a**-1, a**-2]),
        "activations": torch.stack([F.leaky_relu(a, 0.3), F.hardswish(a), F.hardsigmoid(a), F.softsign(a)]),
    }


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="these kernels have no FMA")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_arithmetic_rounds_as_in_pytorch(dtype):
    torch.compiler.reset()
    torch.manual_seed(0)
    a, b, c = (3 * torch.randn(3, 4, 64)).to(dtype)
    args = a, b, c, torch.randint(1, 5000, (4, 64)), torch.tensor(0.3, dtype=torch.float64)
    found = torch.compile(arithmetic, backend=torch_backend.backend)(*args)
    differences = {name: (found[name] != value).nonzero().tolist()[:3] for name, value in arithmetic(*args).items()}
    assert {name: places for name, places in differences.items() if places} == {}


def test_the_power_of_a_half_is_the_square_root():
    x = torch.tensor([-torch.inf, -0.0, 4.0])
    found = torch.compile(lambda x: (x**0.5, x**-0.5), backend=torch_backend.backend)(x)
    torch.testing.assert_close(found, (x**0.5, x**-0.5), rtol=0, atol=0, equal_nan=True)


def test_silu_divides():
    both = torch.compile(lambda x: (F.silu(x), x / (1 + (-x).exp())), backend=torch_backend.backend)
    assert torch.equal(*both(torch.linspace(-9, 9, 256)))


def test_fastmath_may_multiply_by_a_reciprocal():
    x = torch.arange(1.0, 257.0)
    found = torch.compile(lambda x: x / 49, backend=torch_backend.backend, options={"fastmath": True})(x)
    assert torch.equal(found, x * (1 / torch.tensor(49.0))) and not torch.equal(found, x / 49)
