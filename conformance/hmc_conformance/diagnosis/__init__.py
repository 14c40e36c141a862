from typing import NamedTuple


class Case(NamedTuple):
    causes: list = []
    figures: dict = {}


def diagnose(bench, task):
    return Case()


def causes_in_draws(a, b):
    return []
