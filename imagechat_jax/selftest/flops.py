"""Counting a traced program's floating-point operations.

XLA's own estimate counts a loop's body once, and on a GPU leaves out calls to cuBLAS.
"""

import math

from jax.extend import core
from jax.interpreters import partial_eval


def in_products(jaxpr: core.Jaxpr) -> int:
    """Counts the matrix products, less those that the backward pass repeats to save memory."""
    # A custom gradient also traces that of a frozen kernel, which is never computed.
    live, _ = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    return _total(live)


def _total(jaxpr: core.Jaxpr) -> int:
    return sum(
        _count(equation)
        for equation in jaxpr.eqns
        if "rematted_computation" not in str(equation.source_info.name_stack)
    )


def _count(equation: core.JaxprEqn) -> int:
    name, params = equation.primitive.name, equation.params
    if name == "dot_general":
        (summed, _), _ = params["dimension_numbers"]
        left, result = (v.aval.shape for v in (equation.invars[0], equation.outvars[0]))  # type: ignore[attr-defined]
        return 2 * math.prod(result) * math.prod(left[axis] for axis in summed)
    inner = [_total(jaxpr) for jaxpr in core.jaxprs_in_params(params)]
    if name == "cond":
        return max(inner)
    return sum(inner) * (params["length"] if name == "scan" else 1)
