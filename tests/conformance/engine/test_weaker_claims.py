"""A sampler that meets a claim meets every weaker one."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from hmc_conformance import check
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.catalogue.plain import HMC, Point
from hmc_spec.claims import CLAIMS


class RejectsEarly(HMC):
    """It draws its uniform first, and takes no last gradient where U alone rules out a move."""

    def transition(self, last):
        start = self.refresh(last)
        level = self.energy(start) + self.rng.exponential()
        point = self.leapfrog(start, self.step_size, self.num_steps - 1)
        p = point.p - self.step_size / 2 * point.gradient
        q = self.drift(point.q, p, self.step_size)
        if not (potential := self.potential(q)) < level:
            return start
        gradient = self.gradient(q)
        end = Point(q, p - self.step_size / 2 * gradient, potential, gradient)
        return end if self.energy(end) < level else start


VALID = {name: (each.adapter, each.true_claim) for name, each in ENTRIES.items() if each.true_claim}
VALID["RejectsEarly"] = (RejectsEarly, "hmc")
PAIRS = [(name, weaker) for name, (_, claim) in VALID.items() for weaker in CLAIMS[claim].weaker]


@given(st.sampled_from(PAIRS), st.integers(0, 1000))
@example(("RejectsEarly", "hmc"), 0)
@example(("RejectsEarly", "hmc-family"), 0)
@example(("RejectsEarly", "hmc-family"), 1)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
def test_a_valid_sampler_conforms_to_each_weaker_claim(pair, seed):
    name, claim = pair
    assert check(VALID[name][0], claim=claim, seed=seed, budget=1500).verdict == "conforms"
