"""How errors along a leapfrog path grow: by its Jacobians, or by a few tangent vectors."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats

# This many random tangent vectors are carried along a path.
_TANGENTS = 8
# The highest frequency is found by this many steps of the power method.
_POWER_ITERATIONS = 8
# The worst error is taken to be this many times a typical one, since errors in different
# coordinates seldom all line up.
_WORST_TO_TYPICAL = 3


class Sensitivity(ABC):
    """For the path whose L + 1 points are the rows of q and p, on a target of those lengths.

    Each method takes the sizes of errors, with a row for each point.
    """

    def __init__(self, problem: Problem, q: Floats, p: Floats, length: Floats) -> None:
        self.problem = problem
        self.q = q
        self.p = p
        self.length = length
        self.gradient: Floats = problem.gradient(q)

    @abstractmethod
    def in_force(self, q_errors: Floats) -> Floats:
        """What errors in q do to the gradient at each point."""

    @abstractmethod
    def at_end(self, errors: Floats) -> Floats:
        """What errors in (q, p) together do to the path's end."""

    @abstractmethod
    def at_start(self, errors: Floats) -> Floats:
        """The same, when the path is run backwards."""

    @abstractmethod
    def curvature(self) -> float:
        """The square of the highest frequency on the path."""


class Jacobians(Sensitivity):
    """The worst case, at a cost that grows as d³."""

    def in_force(self, q_errors: Floats) -> Floats:
        return np.asarray(np.einsum("kij,kj->ki", abs(self._hessians), q_errors))

    def at_end(self, errors: Floats) -> Floats:
        return np.asarray(np.einsum("kij,kj->i", abs(self._forward[-1] @ self._backward), errors))

    def at_start(self, errors: Floats) -> Floats:
        return np.asarray(np.einsum("kij,kj->i", abs(self._backward), errors))

    def curvature(self) -> float:
        whiten = self.problem.inverse_root
        return float(abs(np.linalg.eigvalsh(whiten @ self._hessians @ whiten.T)).max())

    @cached_property
    def _hessians(self) -> Floats:
        steps = 1e-5 * self.length
        points = self.q[:, None]
        gradient = self.problem.gradient
        change = gradient(points + np.diag(steps)) - gradient(points - np.diag(steps))
        return np.asarray(change / (2 * steps[:, None]))

    @cached_property
    def _forward(self) -> Floats:
        """The Jacobian of Ψ^k, for k = 0, ..., L."""
        d = self.problem.dimension
        step_size = self.problem.step_size
        drift = np.eye(2 * d)
        kicks = np.tile(np.eye(2 * d), (len(self.q), 1, 1))
        drift[:d, d:] = step_size * self.problem.inverse_mass
        kicks[:, d:, :d] = -step_size / 2 * self._hessians
        products = [np.eye(2 * d)]
        for step in kicks[1:] @ drift @ kicks[:-1]:
            products.append(step @ products[-1])
        return np.array(products)

    @cached_property
    def _backward(self) -> Floats:
        """Their inverses, since they are symplectic."""
        d = self.problem.dimension
        form = np.eye(2 * d, k=d) - np.eye(2 * d, k=-d)
        return np.asarray(-form @ self._forward.mT @ form)


class Tangents(Sensitivity):
    """An estimate from errors of random sign, for a few gradients a step in any dimension."""

    def in_force(self, q_errors: Floats) -> Floats:
        return _size(self._hessian_times(slice(None), _with_signs(q_errors)))

    def at_end(self, errors: Floats) -> Floats:
        return self._carried(errors, 1)

    def at_start(self, errors: Floats) -> Floats:
        return self._carried(errors, -1)

    def curvature(self) -> float:
        whiten = self.problem.inverse_root
        vectors = _with_signs(np.ones_like(self.q))[0]
        for _ in range(_POWER_ITERATIONS):
            vectors = np.nan_to_num(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
            vectors = self._hessian_times(slice(None), vectors @ whiten) @ whiten.T
        return float(np.linalg.norm(vectors, axis=-1).max())

    def _carried(self, errors: Floats, direction: int) -> Floats:
        """Errors of different steps may line up, as a rounded ε does, so they add in full."""
        step = direction * self.problem.step_size
        d = self.problem.dimension
        signed = _with_signs(errors)
        points = range(len(errors))[::direction]
        q, p = np.zeros((2, _TANGENTS, d))
        for k in points:
            q = q + step * p @ self.problem.inverse_mass + signed[:, k, :d]
            kick = step / 2 if k in (points[0], points[-1]) else step
            p = p - kick * self._hessian_times(k, q) + signed[:, k, d:]
        return np.asarray(np.sqrt(len(errors)) * _size(np.hstack([q, p])))

    def _hessian_times(self, points: int | slice, vectors: Floats) -> Floats:
        reach = abs(vectors / self.length).max(axis=-1, keepdims=True)
        step = 1e-4 / np.where(reach > 0, reach, 1)
        change = self.problem.gradient(self.q[points] + step * vectors) - self.gradient[points]
        return np.asarray(change / step)


def _with_signs(errors: Floats) -> Floats:
    """Normal weights, since plain signs can cancel exactly."""
    return errors * np.random.default_rng(0).standard_normal((_TANGENTS, *errors.shape))


def _size(tangents: Floats) -> Floats:
    """Infinite where the gradient was not defined."""
    sizes = _WORST_TO_TYPICAL * np.sqrt((tangents**2).mean(axis=0))
    return np.where(np.isnan(sizes), np.inf, sizes)
