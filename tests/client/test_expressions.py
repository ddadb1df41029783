"""Any expression has a gradient, and the tape can compute it with ops."""

import math
import operator

import numpy as np
import pytest

from teletensor.spec import expr
from teletensor.spec.declare.derived import compute, derived_rule
from teletensor.spec.expr import PRIMITIVES, Expr, select
from teletensor_service.selftest.samples import SAMPLES

normal_cdf = np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2)


def unary(name, into_domain=lambda a: a):
    ours, theirs = getattr(expr, name), getattr(np, name, None) or SAMPLES[name].reference
    return lambda a, b: ours(into_domain(a)), lambda a, b: theirs(into_domain(a))


def choosing(test):
    return lambda a, b: select(test(a, b), a, 2 * b), lambda a, b: np.where(test(a, b), a, 2 * b)


# For each primitive, an expression of two variables that uses it, and the same in NumPy.
USES = {
    **{name: (getattr(operator, name),) * 2 for name in ("add", "sub", "mul", "pow")},
    **{name: unary(name) for name in ("round", "floor", "trunc", "sqrt", "exp", "exp2", "expm1")},
    **{name: unary(name) for name in ("log", "log2", "log10", "log1p", "sin", "cos")},
    **{name: unary(name) for name in ("atan", "sinh", "cosh", "tanh", "asinh")},
    **{name: unary(name, lambda a: a / 4) for name in ("tan", "asin", "acos", "atanh")},
    "acosh": unary("acosh", lambda a: a + 1),
    **{name: unary(name, lambda a: a / 4) for name in ("erf", "erfc", "erfinv")},
    **{name: (getattr(expr, name), getattr(np, name)) for name in ("atan2", "hypot")},
    **{name: choosing(getattr(operator, name)) for name in ("eq", "ne", "lt", "le")},
    "and": choosing(lambda a, b: (a > 1) & (b > 1)),
    "or": choosing(lambda a, b: (a > 1) | (b > 1)),
    "xor": choosing(lambda a, b: (a > 1) ^ (b > 1)),
    "div": (operator.truediv,) * 2,
    "neg": (lambda a, b: -a,) * 2,
    "abs": (lambda a, b: abs(a - b),) * 2,
    "select": (lambda a, b: select(a < b, 0.1, 2), lambda a, b: np.where(a < b, 0.1, 2)),
    "copysign": (expr.copysign, np.copysign),
    "normal_cdf": (lambda a, b: expr.normal_cdf(a), lambda a, b: normal_cdf(a)),
    "quotient": (expr.quotient, lambda a, b: np.trunc(a / b)),
    "fmod": (expr.fmod, np.fmod),
}
# A gradient never has these, since they take only integers.
FOR_FLOATS = [name for name in PRIMITIVES if name not in ("shift_left", "shift_right")]
A, B = Expr("a"), Expr("b")
EDGES = [0.0, -0.0, 1e-20, 1e-7, 0.5, -0.5, -1, 1.5, 2.5, -3.5, 2.7, -30, 1e18, np.inf, -np.inf]


@pytest.mark.parametrize("primitive", FOR_FLOATS)
def test_ops_compute_each_primitive(client, primitive):
    ours, theirs = USES[primitive]
    assert primitive in ours(A, B).primitives()
    a, b = np.meshgrid([*EDGES, np.nan], [*EDGES, np.nan])
    variables = {"a": client.tensor(a), "b": client.tensor(b)}
    with np.errstate(all="ignore"):
        expected = theirs(a, b)
    got = compute(ours(A, B), variables, variables["a"]).numpy()
    np.testing.assert_allclose(
        got, expected, rtol=1e-10, atol=1e-15 * (primitive == "erfinv"), strict=True
    )


@pytest.mark.parametrize("primitive", FOR_FLOATS)
@pytest.mark.parametrize("variable", ["a", "b"])
def test_a_derived_gradient_agrees_with_finite_differences(client, primitive, variable):
    ours, theirs = USES[primitive]
    rng, step = np.random.default_rng(0), 1e-6
    values = {"a": rng.uniform(0.2, 3, 50), "b": rng.uniform(0.2, 3, 50) * rng.choice([-1, 1], 50)}

    def outer(function, sin, a, b):
        """The chain rule must pass through the primitive, and needs its value."""
        return sin(function(a, b)) * a

    def moved(by):
        return outer(theirs, np.sin, **values | {variable: values[variable] + by})

    rule = derived_rule(outer(ours, expr.sin, A, B), variable)
    saved = [client.tensor((values | {"out": moved(0)})[name]) for name in rule.needs]
    got = rule.function(client.tensor(np.full(50, 2.0)), *saved).numpy()
    np.testing.assert_allclose(got, (moved(step) - moved(-step)) / step, rtol=1e-5, atol=1e-7)


def test_the_branch_that_is_not_taken_may_overflow(client):
    x = client.tensor([1000.0, -1000.0, 0.0]).requires_grad_()
    x.softplus().sum().backward()
    assert x.grad.tolist() == [1, 0, 0.5]


def test_python_cannot_branch_on_an_expression():
    with pytest.raises(TypeError, match="use select"):
        max(A, 0)
