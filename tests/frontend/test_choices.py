"""Strings, members of enums and functions that a run-time branch or loop chooses."""

import enum

import numpy as np
import pytest
from differential import LONG, SIGNS, X, agrees, agrees_in_every_mode, refused

import wengert as wg

GAINS = {"heat": 2.0, "cool": -1.0, "idle": 0.0}


class Gear(enum.IntEnum):
    LOW = 1
    HIGH = 3

    @property
    def ratio(self):
        return 1 / self.value


@agrees_in_every_mode((LONG,), (-LONG,))
def test_a_controller(x):
    mode, y = "idle", 0.0
    for v in x:
        match mode:
            case "idle" if v > 0.5:
                mode = "heat"
            case "heat" | "cool":
                mode = "cool" if v < 0 else "idle"
        y += GAINS[mode] * v * len(mode) + (mode in ("heat", "idle")) * v**2
    return y


def test_the_loop_stays_a_loop():
    def last(x):
        mode = "idle"
        for v in x:
            mode = "heat" if v > 0 else mode
        return mode

    assert len(wg.jit(last).ir(wg.Spec(100), stage="parsed").splitlines()) < 40


@agrees(*SIGNS)
def test_text_and_results(x):
    side = "left" if x[0] > 0 else "right"
    print(f"going {side:>6}", side.upper() + "!", [side])
    return side, side.startswith("l"), isinstance(side, str), {"side": side[0]}


@agrees((LONG,), (0 * LONG,), (-LONG,))
def test_none_is_an_option(x):
    event, events = None, []
    for v in x:
        if abs(v) > 0.9:
            event = "high" if v > 0 else "low"
            events.append((event, v))
    return event, event is None, bool(event), events


@agrees(*SIGNS)
def test_members_of_an_enum(x):
    gear = Gear.LOW if x[0] > 0 else Gear.HIGH
    return gear, gear.name, gear.ratio * x, gear is Gear.LOW, gear + 1, x[gear], np.sqrt(gear)


@agrees_in_every_mode(*SIGNS)
def test_functions(x):
    return (np.sin if x[0] > 0 else np.cos)(x)


@agrees(*SIGNS, may_raise=True)
def test_only_the_option_that_is_taken_raises(x):
    return GAINS["heat" if x[0] > 0 else "warm"]


@refused("key must be known", X)
def test_a_new_key(x):
    return {"a" if x[0] > 0 else "b": 1.0}


def test_each_sample_has_its_own():
    gain = wg.vmap(lambda v: GAINS["heat" if v > 0 else "cool"])(X)
    assert gain == pytest.approx(np.where(X > 0, 2, -1))
