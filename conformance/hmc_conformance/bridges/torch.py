"""Problems for PyTorch samplers. Autograd calls back, so any target works and is traced."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch


class _Potential(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, problem: Any, q: Any) -> Any:
        context.problem = problem
        context.q = q
        context.point = q.numpy(force=True).copy()
        return q.new_tensor(problem.potential(context.point))

    @staticmethod
    def backward(context: Any, weight: Any) -> tuple[None, Any]:
        gradient = weight.new_tensor(context.problem.gradient(context.point))
        # Under `create_graph`, a constant would have a derivative of 0.
        if torch.is_grad_enabled():
            gradient = _Gradient.apply(context.q, gradient)
        return None, weight.unsqueeze(-1) * gradient


class _Gradient(torch.autograd.Function):  # type: ignore[misc]
    """Marks a gradient as a function of q."""

    @staticmethod
    def forward(context: Any, q: Any, gradient: Any) -> Any:
        return gradient.clone()

    @staticmethod
    def backward(context: Any, weight: Any) -> NoReturn:
        raise NotImplementedError("a problem has a gradient, but no second derivatives")


def potential(problem: Any) -> Callable[[Any], Any]:
    """U, for tensors of shape (..., d). Only a backward pass asks for the gradient."""
    return partial(_Potential.apply, problem)


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Seed PyTorch's global CPU generator from `rng`, and put it back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield
