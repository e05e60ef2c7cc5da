"""The rows of `test_functions.py`, in one module for each family of functions. A module defines any of these:

SAMPLES   the values that its rows may name
SMOOTH    groups of rows that are checked for their values and their derivatives
EDGES     more groups for `fuzzing.edges`, which checks their derivatives and those of `SMOOTH` at special points
OTHERS    groups of rows that are checked for their values
ERRORS    rows that raise as they do in NumPy, each with a pattern for the message
REFUSALS  rows that NumPy runs and the compiler refuses, each with a pattern for the message
THOROUGH  the names of the groups that only `make test-all` runs
"""

import importlib
import pkgutil

import pytest

FAMILIES = {each.name: importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)}


def _marks(family, key):
    return [pytest.mark.thorough] if key in getattr(family, "THOROUGH", ()) else []


def entries(*kinds):
    """For each entry of these kinds, the parameters `key, value, samples`."""
    return [
        pytest.param(key, value, family.SAMPLES, id=f"{name}-{key}", marks=_marks(family, key))
        for name, family in FAMILIES.items()
        for kind in kinds
        for key, value in getattr(family, kind, {}).items()
    ]
