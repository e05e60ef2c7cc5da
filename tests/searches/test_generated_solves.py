"""A slice of the search over the solvers, and the false successes that it is there to find."""

from collections import Counter

import numpy as np
import pytest
from fuzzing.solvers import SETTINGS, Setting, solve, survey
from oracles import thorough

import wengert as wg

pytestmark = pytest.mark.usefixtures("hurried")

QUICK = [Setting("root", True, False, "float64", 1)]


@pytest.mark.parametrize("setting", [each if each in QUICK else thorough(each) for each in SETTINGS], ids=str)
def test_success_means_a_solution(setting):
    verdicts = list(survey(setting, 0, 100 if setting.sparse else 1000))
    assert not [(verdict, case) for verdict, case in verdicts if verdict.isupper()]
    assert Counter(verdict for verdict, _ in verdicts)["solved"] > len(verdicts) / 20


@pytest.mark.parametrize("setting", QUICK, ids=str)
@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (lambda result: result.status in (wg.Status.CONVERGED, wg.Status.STALLED), "FALSE SUCCESS"),
        (lambda _: False, "FALSE FAILURE"),
    ],
)
def test_a_planted_fault_is_found(setting, claim, expected):
    def planted(*case):
        result = solve(*case)
        return result._replace(success=claim(result))

    assert any(verdict == expected for verdict, _ in survey(setting, 0, 300, planted))


def test_a_flat_start_or_a_pole_is_not_taken_for_a_root():
    def periodic(x, a, b, c):
        return a * np.cos(x) + b * np.tan(x) + c

    for start, args in [(np.pi, (1.0, 0.0, -0.5)), (np.pi + 1e-12, (1.0, 0.0, -0.5)), (np.pi / 2, (0.0, 1.0, -1.0))]:
        result = wg.root(periodic, start, args)
        assert not result.success or abs(result.fun) < 1e-7


@pytest.mark.thorough
def test_a_saddle_is_no_minimum():
    def residual(p, a):
        return np.array([p[0] - 1, p[1] - p[2], p[1] + p[2], a - p[1] * p[2]])

    statuses = [wg.least_squares(residual, np.zeros(3), (a,)).status for a in (1.0, 3.0)]
    assert statuses == [wg.Status.CONVERGED, wg.Status.STALLED]
