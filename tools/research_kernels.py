"""Kernels from the literature, each valid and with faults, to measure the check of exact balance.

Each is a function (kernel, q) -> next q. The labels were given by a model.
"""

import math
from functools import partial

import numpy as np
from scipy import special, stats


class Kernel:
    """An adapter. It hands `transition` the target in the coordinates in which M = I."""

    claim = "reversible"
    min_dimension = 2

    def __init__(self, transition, **options):
        self.transition = partial(transition, **options)

    def sample(self, problem, start, num_draws, rng):
        self.problem = problem
        self.rng = rng
        self.step = problem.step_size
        self.length = problem.num_steps
        root = np.linalg.cholesky(problem.mass)
        self.unwhiten = np.linalg.inv(root)
        x = start @ root
        draws = []
        for _ in range(num_draws):
            new = self.transition(self, x)
            if new is not x:
                start = new @ self.unwhiten
                x = start @ root
            draws.append(start)
        return np.array(draws)

    def potential(self, x):
        return self.problem.potential(x @ self.unwhiten)

    def gradient(self, x):
        return self.unwhiten @ self.problem.gradient(x @ self.unwhiten)

    def energy(self, x, p):
        return np.nan_to_num(self.potential(x) + p @ p / 2, nan=np.inf, posinf=np.inf)

    def normal(self, x):
        return self.rng.standard_normal(len(x))

    def leapfrog(self, x, p, step, count, velocity=lambda p: p):
        gradient = self.gradient(x)
        for _ in range(count):
            p = p - step / 2 * gradient
            x = x + step * velocity(p)
            gradient = self.gradient(x)
            p = p - step / 2 * gradient
        return x, p

    def accept(self, x, y, log_ratio):
        return y if np.log(self.rng.random()) < log_ratio else x


DECISIONS = {
    "object": lambda rng, log_ratio: np.log(rng.random()) < log_ratio,
    "math.log": lambda rng, log_ratio: math.log(rng.random()) < log_ratio,
    "ahead": lambda rng, log_ratio: np.log(rng.random(3))[1] < log_ratio,
    "isfinite": lambda rng, log_ratio: (
        np.isfinite(u := rng.random(1)).all() and np.log(u[0]) < log_ratio
    ),
    "scipy": lambda rng, log_ratio: stats.expon.rvs(random_state=rng) > -log_ratio,
    "folded": lambda rng, log_ratio: np.log(abs(2 * rng.random() - 1)) < log_ratio,
    "wrapped": lambda rng, log_ratio: np.log((3 * rng.random() + 0.4) % 1) < log_ratio,
    "gumbel": lambda rng, log_ratio: np.argmax(rng.gumbel(size=2) + np.r_[0, log_ratio]) == 1,
    "two uniforms": lambda rng, log_ratio: np.log(rng.random()) < np.log(rng.random()) + log_ratio,
    "hidden": lambda rng, log_ratio: np.log(np.random.default_rng().random()) < log_ratio,
}


def hmc(k, x, decision="object", heat=1, bonus=0, power=1, jitter=0):
    p = heat * k.normal(x)
    step = k.step * k.rng.uniform(1 - jitter, 1 + jitter) if jitter else k.step
    y, r = k.leapfrog(x, p, step, k.length)
    log_ratio = power * (k.energy(x, p) - k.energy(y, r)) + bonus
    return y if DECISIONS[decision](k.rng, log_ratio) else x


def delayed_rejection(k, x, ghost=True, decision="object"):
    """Modi, Barnett and Carpenter (2023)."""

    def first_stage(x, p):
        y, r = k.leapfrog(x, p, 1.4 * k.step, k.length)
        return y, np.exp(min(0, k.energy(x, p) - k.energy(y, r)))

    p = k.normal(x)
    y, alpha = first_stage(x, p)
    if DECISIONS[decision](k.rng, np.log(alpha)):
        return y
    y, r = k.leapfrog(x, p, 0.7 * k.step, 2 * k.length)
    log_ratio = k.energy(x, p) - k.energy(y, r)
    if ghost:
        log_ratio += np.log1p(-first_stage(y, -r)[1]) - np.log1p(-alpha)
    return y if DECISIONS[decision](k.rng, log_ratio) else x


def window(k, x, lowest=0, by_potential=False, pick="choice"):
    """Multinomial HMC."""
    p = k.normal(x)
    behind = int(k.rng.integers(lowest, k.length + 1))
    points = [(x, p)]
    for _ in range(behind):
        points.insert(0, k.leapfrog(*points[0], -k.step, 1))
    for _ in range(k.length - behind):
        points.append(k.leapfrog(*points[-1], k.step, 1))
    weights = special.softmax([-k.energy(y, 0 * r if by_potential else r) for y, r in points])
    if pick == "choice":
        return points[k.rng.choice(len(points), p=weights)][0]
    return points[min(np.searchsorted(np.cumsum(weights), k.rng.random()), k.length)][0]


def gist(k, x, corrected=True, checked=True, by_float=False):
    """The length is uniform up to the U-turn (Bou-Rabee, Carpenter and Marsden 2024)."""

    def path(x, p):
        points = [k.leapfrog(x, p, k.step, 1)]
        while len(points) < 6 and (points[-1][0] - x) @ points[-1][1] > 0:
            points.append(k.leapfrog(*points[-1], k.step, 1))
        return points

    p = k.normal(x)
    forth = path(x, p)
    index = int(len(forth) * k.rng.random()) if by_float else k.rng.integers(len(forth))
    y, r = forth[index]
    back = len(path(y, -r))
    if checked and index >= back:
        return x
    log_ratio = k.energy(x, p) - k.energy(y, r) + corrected * np.log(len(forth) / back)
    return k.accept(x, y, log_ratio)


def adaptive_step(k, x, checked=True):
    """The step is halved until the energy error is small, as in autoMALA and WALNUTS."""

    def refined(x, p):
        for halvings in range(4):
            y, r = k.leapfrog(x, p, 1.5 * k.step / 2**halvings, 2**halvings)
            if abs(k.energy(x, p) - k.energy(y, r)) < 0.4:
                break
        return y, r, halvings

    p = k.normal(x)
    y, r, halvings = refined(x, p)
    if checked and refined(y, -r)[2] != halvings:
        return x
    return k.accept(x, y, k.energy(x, p) - k.energy(y, r))


def mams(k, x, lost=1):
    """Isokinetic dynamics (Robnik, Cohn-Gordon and Seljak 2025)."""
    d = len(x)

    def turn(y, u):
        force = -k.gradient(y)
        size = np.linalg.norm(force)
        delta = k.step / 2 * size / (d - 1)
        along = u @ force / size
        growth = np.cosh(delta) + along * np.sinh(delta)
        turned = u + force / size * (np.sinh(delta) + along * (np.cosh(delta) - 1))
        return turned / growth, (d - lost) * np.log(growth)

    u = k.normal(x)
    u = u / np.linalg.norm(u)
    y = x
    kinetic = 0
    for _ in range(k.length):
        u, before = turn(y, u)
        y = y + k.step * u
        u, after = turn(y, u)
        kinetic += before + after
    return k.accept(x, y, k.potential(x) - k.potential(y) - kinetic)


def local_mala(k, x, determinant=True, hastings=True, power=0.25):
    """The step depends on the position."""

    def proposal(x):
        gradient = k.gradient(x)
        step = k.step / (1 + gradient @ gradient / len(x)) ** power
        return x - step**2 / 2 * gradient, step

    def log_density(y, mean, step):
        return -np.sum((y - mean) ** 2) / (2 * step**2) - determinant * len(x) * np.log(step)

    mean, step = proposal(x)
    y = mean + step * k.normal(x)
    correction = log_density(x, *proposal(y)) - log_density(y, mean, step)
    return k.accept(x, y, k.potential(x) - k.potential(y) + hastings * correction)


def mixture_mala(k, x, odds=(0.5, 0.5)):
    """The Hastings term sums over two step sizes."""
    steps = k.step * np.array([0.6, 1.3])

    def log_density(x, y):
        means = x - steps[:, None] ** 2 / 2 * k.gradient(x)
        logs = -np.sum((y - means) ** 2, axis=1) / (2 * steps**2) - len(x) * np.log(steps)
        return np.logaddexp(*logs)

    step = k.rng.choice(steps, p=odds)
    y = x - step**2 / 2 * k.gradient(x) + step * k.normal(x)
    return k.accept(x, y, k.potential(x) - k.potential(y) + log_density(y, x) - log_density(x, y))


def barker(k, x, sign=1):
    """Livingstone and Zanella (2022)."""
    z = k.step * k.normal(x)
    gradient = k.gradient(x)
    move = np.where(k.rng.random(len(x)) < special.expit(-z * gradient), z, -z)
    y = x + move
    correction = np.logaddexp(0, move * gradient) - np.logaddexp(0, -move * k.gradient(y))
    return k.accept(x, y, k.potential(x) - k.potential(y) + sign * correction.sum())


def tempered(k, x, cooling=1.1):
    """The momentum is heated and then cooled (Neal 2011, section 5.7)."""
    p = k.normal(x)
    y, r = k.leapfrog(x, p, k.step / 2, 1)
    y, r = k.leapfrog(y, 1.1 * r, k.step / 2, k.length)
    y, r = k.leapfrog(y, r / cooling, k.step / 2, 1)
    return k.accept(x, y, k.energy(x, p) - k.energy(y, r))


def split(k, x, last_kick=0.5):
    """A Gaussian part of U is integrated exactly (Shahbaba, Lan, Johnson and Neal 2014)."""
    p = k.normal(x)
    y = x
    r = p
    cos = np.cos(k.step / 4)
    sin = np.sin(k.step / 4)
    for _ in range(k.length):
        r = r - k.step / 2 * (k.gradient(y) - y / 16)
        y, r = cos * y + 4 * sin * r, cos * r - sin * y / 4
        r = r - last_kick * k.step * (k.gradient(y) - y / 16)
    return k.accept(x, y, k.energy(x, p) - k.energy(y, r))


def logistic_momentum(k, x, law="logistic"):
    def kinetic(p):
        return np.sum(np.logaddexp(0, p) + np.logaddexp(0, -p))

    p = getattr(k.rng, law)(size=len(x))
    y, r = k.leapfrog(x, p, k.step, k.length, lambda p: np.tanh(p / 2))
    return k.accept(x, y, k.potential(x) + kinetic(p) - k.potential(y) - kinetic(r))


def mixed_momentum(k, x, by_uniform=False):
    """The momentum is a scale mixture of normals, and the energy is that of the mixture."""
    scales = np.array([0.7, 1.5])
    d = len(x)

    def kinetic(p):
        if by_uniform:
            return (d + 5) / 2 * np.log1p(p @ p / 5)
        return -np.logaddexp(*(-(p @ p) / (2 * scales**2) - d * np.log(scales)))

    z = k.normal(x)
    scale = (5 / special.chdtri(5, k.rng.random())) ** 0.5 if by_uniform else k.rng.choice(scales)
    y, r = k.leapfrog(x, scale * z, k.step, k.length)
    return k.accept(x, y, k.potential(x) + kinetic(scale * z) - k.potential(y) - kinetic(r))


def gist_step(k, x, corrected=True):
    """The step is drawn from a law that depends on the state."""

    def centre(x):
        return np.log(k.step) - np.log1p(np.sum(k.gradient(x) ** 2) / len(x)) / 4

    log_step = k.rng.normal(centre(x), 0.3)
    p = k.normal(x)
    y, r = k.leapfrog(x, p, np.exp(log_step), k.length + 1)
    correction = ((log_step - centre(x)) ** 2 - (log_step - centre(y)) ** 2) / (2 * 0.3**2)
    return k.accept(x, y, k.energy(x, p) - k.energy(y, r) + corrected * correction)


def one_coordinate(k, x, by_gradient=False, corrected=True):
    def odds(x):
        return special.softmax(np.tanh(k.gradient(x)) * by_gradient)

    index = k.rng.choice(len(x), p=odds(x))
    y = x + 2 * k.step * k.rng.standard_normal() * np.eye(len(x))[index]
    correction = np.log(odds(y)[index] / odds(x)[index])
    return k.accept(x, y, k.potential(x) - k.potential(y) + corrected * correction)


def random_walk(k, x, law="normal", drift=0):
    noise = k.rng.uniform(-2, 2, len(x)) if law == "uniform" else k.normal(x)
    y = x + k.step * (noise + drift) / len(x) ** 0.5
    return k.accept(x, y, k.potential(x) - k.potential(y))


def multiple_try(k, x, fresh=True):
    """Liu, Liang and Wong (2000)."""
    tries = x + k.step * k.rng.standard_normal((2, len(x)))
    logs = [-k.potential(y) for y in tries]
    if not np.isfinite(max(logs)):
        return x
    y = tries[k.rng.choice(2, p=special.softmax(np.nan_to_num(logs, nan=-np.inf)))]
    reference = (y if fresh else x) + k.step * k.normal(x)
    return k.accept(
        x, y, np.logaddexp(*logs) - np.logaddexp(-k.potential(x), -k.potential(reference))
    )


def random_order(k, x, chance=0.5):
    """Symplectic Euler or its inverse, at random."""
    p = k.normal(x)
    y = x
    r = p
    kicks_first = k.rng.random() < chance
    for _ in range(k.length):
        if kicks_first:
            r = r - k.step / 2 * k.gradient(y)
        y = y + k.step / 2 * r
        if not kicks_first:
            r = r - k.step / 2 * k.gradient(y)
    return k.accept(x, y, k.energy(x, p) - k.energy(y, r))


def shuffled_scan(k, x):
    """Metropolis within Gibbs, in a random order."""
    for index in k.rng.permutation(len(x)):
        y = x + k.step * k.rng.standard_normal() * np.eye(len(x))[index]
        x = k.accept(x, y, k.potential(x) - k.potential(y))
    return x


def second_try_on_a_line(k, x):
    """Delayed rejection along one coordinate, with a ghost (Green and Mira 2001)."""
    axis = np.eye(len(x))[k.rng.integers(len(x))]
    first = 3 * k.step * k.rng.standard_normal() * axis

    def alpha(x, move):
        return np.exp(min(0, np.nan_to_num(k.potential(x) - k.potential(x + move), nan=-np.inf)))

    chance = alpha(x, first)
    if k.rng.random() < chance:
        return x + first
    y = x + k.step * k.rng.standard_normal() * axis
    log_ratio = k.potential(x) - k.potential(y) - np.log1p(-chance)
    return k.accept(x, y, log_ratio + np.log1p(-alpha(y, -first)))


def elliptical_slice(k, x):
    """Murray, Adams and MacKay (2010), with a prior of N(0, 4I)."""

    def log_likelihood(y):
        return y @ y / 8 - k.potential(y)

    other = 2 * k.normal(x)
    level = log_likelihood(x) + np.log(k.rng.random())
    angle = k.rng.uniform(0, 2 * np.pi)
    bracket = [angle - 2 * np.pi, angle]
    for _ in range(100):
        y = x * np.cos(angle) + other * np.sin(angle)
        if log_likelihood(y) > level:
            return y
        bracket[int(angle > 0)] = angle
        angle = k.rng.uniform(*bracket)
    return x


VALID = {
    **{f"HMC, {name}": Kernel(hmc, decision=name) for name in DECISIONS},
    "jittered HMC": Kernel(hmc, jitter=0.3),
    "delayed rejection": Kernel(delayed_rejection),
    "window": Kernel(window),
    "window, searchsorted": Kernel(window, pick="searchsorted"),
    "GIST": Kernel(gist),
    "GIST, int(n * u)": Kernel(gist, by_float=True),
    "adaptive step": Kernel(adaptive_step),
    "MAMS": Kernel(mams),
    "local MALA": Kernel(local_mala),
    "mixture MALA": Kernel(mixture_mala),
    "Barker": Kernel(barker),
    "tempered": Kernel(tempered),
    "split": Kernel(split),
    "logistic momentum": Kernel(logistic_momentum),
    "mixed momentum": Kernel(mixed_momentum),
    "Student momentum": Kernel(mixed_momentum, by_uniform=True),
    "GIST step": Kernel(gist_step),
    "one coordinate": Kernel(one_coordinate, by_gradient=True),
    "random walk": Kernel(random_walk),
    "uniform random walk": Kernel(random_walk, law="uniform"),
    "multiple try": Kernel(multiple_try),
    "random order": Kernel(random_order),
    "shuffled scan": Kernel(shuffled_scan),
    "second try on a line": Kernel(second_try_on_a_line),
    "elliptical slice": Kernel(elliptical_slice),
}

# Each has the causes that would be true of it.
FAULTS = {
    "α too large by 1e-4": (Kernel(hmc, bonus=1e-4), {"accept-factor"}),
    "α too large by 1e-4, math.log": (
        Kernel(hmc, bonus=1e-4, decision="math.log"),
        {"accept-factor"},
    ),
    "momentum 0.1% hot": (Kernel(hmc, heat=1.001), {"noise-energy"}),
    "momentum 0.1% hot, math.log": (Kernel(hmc, heat=1.001, decision="math.log"), {"noise-energy"}),
    "jittered, tempered accept step": (Kernel(hmc, jitter=0.3, power=0.9), {"tilted-accept"}),
    "delayed rejection, no ghost": (
        Kernel(delayed_rejection, ghost=False),
        {"choice-ignored", "no-way-back"},
    ),
    "window, off by one": (Kernel(window, lowest=1), {"choice-ignored", "no-way-back"}),
    "window, by potential": (Kernel(window, by_potential=True), {"hastings-term"}),
    "GIST, no correction": (Kernel(gist, corrected=False), {"choice-ignored"}),
    "GIST, no return check": (Kernel(gist, checked=False), {"no-way-back"}),
    "adaptive step, no check": (Kernel(adaptive_step, checked=False), {"no-way-back"}),
    "MAMS, d for d - 1": (Kernel(mams, lost=0), {"jacobian"}),
    "local MALA, no determinant": (Kernel(local_mala, determinant=False), {"jacobian"}),
    "local MALA, no Hastings term": (Kernel(local_mala, hastings=False), {"hastings-term"}),
    "mixture MALA, wrong odds": (Kernel(mixture_mala, odds=(0.7, 0.3)), {"accept-ratio"}),
    "Barker, wrong sign": (Kernel(barker, sign=-1), {"accept-ratio"}),
    "tempered, cools too much": (Kernel(tempered, cooling=1.15), {"no-way-back"}),
    "split, short last kick": (Kernel(split, last_kick=0.45), {"no-way-back", "accept-ratio"}),
    "Laplace for logistic momentum": (Kernel(logistic_momentum, law="laplace"), {"accept-ratio"}),
    "GIST step, no correction": (Kernel(gist_step, corrected=False), {"accept-ratio"}),
    "one coordinate, no correction": (
        Kernel(one_coordinate, by_gradient=True, corrected=False),
        {"choice-ignored"},
    ),
    "random walk with a drift": (Kernel(random_walk, drift=0.1), {"hastings-term"}),
    "multiple try, wrong reference": (Kernel(multiple_try, fresh=False), set()),
    "random order, unfair coin": (
        Kernel(random_order, chance=0.6),
        {"choice-ignored", "accept-factor"},
    ),
}
