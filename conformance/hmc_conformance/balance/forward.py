"""What one call shows of the move that it made: its noise, and the path that it took."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.balance.flux import Move, Noise, forward_slopes
from hmc_conformance.balance.kernel import APART, Call, ScriptedKernel
from hmc_conformance.balance.script import UnreadableError
from hmc_conformance.numerics import norm
from hmc_reference.arithmetic import Floats

# Beyond the dimension, a call may depend on this many continuous variates.
_MOST_EXTRA_VARIATES = 6
# A call that evaluates more points than this is too slow to follow.
MOST_POINTS = 300
# A singular value under this fraction of the largest, or so many times its error, counts as 0.
_RANK_TOLERANCE = 1e-4
_RANK_ERRORS = 30


class Forward(NamedTuple):
    """`path` has the places, among the call's points, of those that depend on the noise.

    It ends at the draw. `opening` is the derivative of its first point.
    """

    move: Move
    call: Call
    path: list[int]
    opening: Floats

    @property
    def z(self) -> Floats:
        return self.move.noise.of(self.call.variates)

    @property
    def inside(self) -> Floats:
        points = self.call.points[self.path]
        distances = np.minimum(norm(points - self.call.start), norm(points - self.call.draw))
        return np.asarray(points[distances > APART])


def forward_move(kernel: ScriptedKernel, call: Call) -> Forward:
    """The noise must be fixed by the draw, by its length too, or by the point before it too."""
    dimension = len(call.start)
    end = kernel.place(call, call.draw)
    assert end is not None
    floats = [cut.uniform for cut in call.cuts if cut.is_float]
    num_normals = min(call.num_normals, dimension + _MOST_EXTRA_VARIATES - len(floats))
    used = Noise(list(range(num_normals)), floats)
    if num_normals < 0 or not (num_normals or floats) or end > MOST_POINTS:
        raise UnreadableError
    if not kernel.ignores_other_normals(call, used.normals, trials=1):
        raise UnreadableError

    def points(z: Floats) -> Floats:
        found = kernel(call.start, used.into(call.variates, z)).points[: end + 1]
        if len(found) <= end:
            raise UnreadableError
        return found.ravel()

    slopes = forward_slopes(points, used.of(call.variates), kernel.rounding)
    slopes = np.nan_to_num(slopes.reshape(end + 1, dimension, -1))
    matters = slopes[end].any(axis=0)
    noise = Noise(
        np.flatnonzero(matters[:num_normals]).tolist(),
        np.compress(matters[num_normals:], floats).astype(int).tolist(),
    )
    if not matters.any():
        raise UnreadableError
    slopes = slopes[..., matters]
    path = np.flatnonzero(slopes.any(axis=(1, 2))).tolist()
    z = noise.of(call.variates)

    def rank(rows: Floats) -> int:
        tolerance = max(_RANK_TOLERANCE, _RANK_ERRORS * np.sqrt(kernel.rounding))
        return int(np.linalg.matrix_rank(rows, rtol=tolerance))

    # The last two points show the way back only if they could not have been just any two. So there
    # must be too few variates for that, and not because the move keeps to a line or a plane.
    are_constrained = (
        len(z) < 2 * dimension
        and rank(slopes[end]) == dimension
        and rank(call.points[path[-2:]] - call.start) == 2
    )
    if rank(slopes[end]) == len(z):
        move = Move(kernel, noise, call.start, call.points[[end]])
    elif are_constrained and rank(np.vstack(list(slopes[path[-2:]]))) == len(z):
        move = Move(kernel, noise, call.start, call.points[path[-2:]])
    elif kernel.same(kernel(call.start, noise.into(call.variates, 2 * z)).draw, call.draw):
        move = Move(kernel, noise, call.start, call.points[[end]], float(norm(z)))
    else:
        raise UnreadableError
    return Forward(move, call, path, slopes[path[0]])


def leapfrog_noise(forward: Forward) -> Floats | None:
    """The noise that gives the momentum at the draw, if leapfrog steps of any sizes lead there."""
    kernel = forward.move.kernel
    call = forward.call
    if forward.opening.shape != (len(call.start),) * 2 or forward.move.noise.uniforms:
        return None
    # The first step shows the rotation that takes the noise to the whitened momentum.
    left, _, right = np.linalg.svd(forward.opening)
    rotation = left @ right
    points = np.vstack([call.start, call.points[forward.path]])
    gradients = kernel.gradient(points)
    unlinked = np.isfinite(norm(gradients))
    unlinked[0] = False
    linked = [(0, rotation @ forward.z)]
    for index, momentum in linked:
        if index == len(points) - 1:
            return np.asarray(rotation.T @ momentum)
        rows = np.flatnonzero(unlinked)
        jumps = points[rows] - points[index]
        directions = np.array([momentum, -gradients[index]])
        sizes = np.linalg.lstsq(directions.T, jumps.T)[0][0]
        fits = kernel.same(np.column_stack([sizes, sizes**2 / 2]) @ directions, jumps)
        for row, size in zip(rows[fits].tolist(), sizes[fits], strict=True):
            linked.append((row, momentum - size / 2 * (gradients[index] + gradients[row])))
            unlinked[row] = False
    return None
