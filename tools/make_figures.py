"""Draw the spec's figures from the reference: python tools/make_figures.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hmc_reference import HMC, Gaussian, Product

NORMAL, QUARTIC = Gaussian([0]), Product("quartic", [0])


def phase_plane(axes, target, reach):
    q, p = np.meshgrid(*[np.linspace(-reach, reach, 200)] * 2)
    energy = HMC(target, 1, 1, digits=None).energy(q[..., None], p[..., None])
    levels = np.linspace(0, reach, 8)[1:] ** 2 / 2
    axes.contour(q, p, energy, levels, colors="0.85", linewidths=0.8, zorder=0)
    axes.set(xlabel="q", ylabel="p", aspect="equal", xlim=(-reach, reach), ylim=(-reach, reach))


def phase_portraits():
    figure = Figure((11, 3.2), layout="constrained")
    panels = [
        (NORMAL, 0.3, 18, "U = q²/2, ε = 0.3: accurate"),
        (NORMAL, 1, 6, "ε = 1: periodic"),
        (NORMAL, 2.02, 5, "ε = 2.02: unstable"),
        (QUARTIC, 0.3, 17, "U = q⁴/4, ε = 0.3"),
    ]
    for axes, (target, step_size, steps, title) in zip(figure.subplots(1, 4), panels, strict=True):
        q, p = np.array(HMC(target, step_size, steps, digits=None).path([1.3], [0]))[..., 0].T
        phase_plane(axes, target, 1.2 * max(1.8, *abs(q)))
        axes.plot(q, p, "o-", markersize=3.5, linewidth=1)
        axes.plot(q[0], p[0], "o", color="C3", label="start")
        axes.set_title(title, fontsize=10)
    axes.legend(loc="upper right", fontsize=8)
    return figure


def area(q, p):
    """The shoelace formula."""
    return abs(q @ np.roll(p, 1) - p @ np.roll(q, 1)) / 2


def sheared_blob():
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    phase_plane(axes, QUARTIC, 2)
    angle = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)[:, None]
    path = HMC(QUARTIC, 0.3, 15, digits=None).path(1.2 + 0.3 * np.cos(angle), 0.3 * np.sin(angle))
    for step in (0, 3, 8, 15):
        q, p = (vector[:, 0] for vector in path[step])
        axes.fill(q, p, alpha=0.7, label=f"after {step} steps: area {area(q, p):.6f}")
    axes.set_title("Leapfrog on U = q⁴/4 with ε = 0.3", fontsize=10)
    axes.legend(loc="center left", bbox_to_anchor=(1.02, 0.5), frameon=False)
    return figure


def energy_error():
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    counts = np.unique(np.geomspace(4, 400, 24).astype(int))
    rng = np.random.default_rng(0)
    for target, label in [(NORMAL, "U = q²/2"), (QUARTIC, "U = q⁴/4")]:
        q, p = target.draw(4000, rng), rng.standard_normal((4000, 1))
        errors = [HMC(target, 4 / n, n, digits=None).energy_error(q, p) for n in counts]
        axes.loglog(
            4 / counts, np.nanmedian(np.abs(errors), axis=1), "o-", markersize=3, label=label
        )
    axes.loglog(4 / counts, (4 / counts) ** 2 / 100, "--", color="0.5", label="slope 2")
    axes.set(xlabel="step size ε, with εL = 4", ylabel="median |ΔH| from exact draws")
    axes.legend()
    return figure


def draw(folder):
    Path(folder).mkdir(exist_ok=True)
    for make in (phase_portraits, sheared_blob, energy_error):
        name = make.__name__.replace("_", "-")
        make().savefig(
            Path(folder, f"{name}.png"), bbox_inches="tight", metadata={"Software": None}
        )


if __name__ == "__main__":
    draw(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent / "spec/figures")
