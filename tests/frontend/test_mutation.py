"""Writes to arrays and lists, seen through every name that they have."""

import numpy as np
import pytest
from differential import ITERATIONS, LONG, MATRIX, SIGNS, X, agrees, agrees_in_every_mode, refused

import wengert as wg


@agrees_in_every_mode((LONG,))
def test_recurrence_in_place(y):
    for i in range(1, len(y)):
        y[i] += 0.5 * np.tanh(y[i - 1])
    return y


@agrees_in_every_mode(*SIGNS)
def test_kinds_of_assignment(x):
    y = x * x
    y[1:] += y[:-1]
    y[y > 2] = x[0]
    y[[0, 0, 3]] = x[3:]
    np.add.at(y, [1, 1, 2], x[:3])
    np.multiply(y, y[::-1], out=y)
    return y


WIDE = np.random.default_rng(0).normal(size=(40, 70))


@agrees_in_every_mode((WIDE[:3, :30], 1, 1), (WIDE[:3, :30], 0, 2))
def test_windows_that_are_updated_where_they_lie(m, i, j):
    a = np.sin(m)
    for k in range(j):
        a[i, k:] -= 0.3 * a[j, k:]
        a[1:, k : k + 20 : 2] *= m[:2, :10]
        a[i, ::-1] += m[j]
        a *= np.cos(m)
    return a


@agrees((WIDE, 0), (WIDE, 1), (WIDE, 3))
def test_updates_that_read_what_another_iteration_writes(m, n):
    a, b = np.sin(m), np.cos(m[:, :40])
    for k in range(n):
        a[0, 1:] += a[0, :-1]
        a[1, k : k + 50] += a[1, 1:51]
        a[2, :30] += a[2, :60:2]
        a[3] += a[3, ::-1]
        a[4, 1:] /= a[4, 1]
        a[5:, 3] += a[6, 3:38]
        a[7:] -= a[7]
        a[9:, 1:] *= np.max(a[9:, 1:], 1, keepdims=True)
        b += b.T
        b[1:, 1:] -= b[1:, 1:].T / 2
        b = b - b[:, :1]
    return a, b


@agrees_in_every_mode((WIDE.T[:, :3].copy(), 0), (WIDE.T[:, :3].copy(), 2))
def test_steps_on_many_short_rows(x, n):
    x, v, energy = x.copy(), np.zeros(x.shape), 0.0
    for _ in range(n):
        v -= 0.1 * np.sin(x)
        x += 0.1 * v
        energy += np.sum(v * v) + np.max(x)
    return x * x[::-1] + energy


@agrees((WIDE, 2))
def test_an_array_is_read_beside_its_replacement(m, n):
    a, total = np.sin(m), np.zeros(m.shape)
    for _ in range(n):
        a, total = a + 1, total + a * np.sum(a, 1, keepdims=True)
    return a, total


@agrees((MATRIX, 0), (MATRIX, 3))
def test_views_see_writes(m, n):
    row, column, flat, alias = m[1], m.T[2], m.reshape(-1), m
    before = m[1, 2]
    for i in range(n):
        row *= 2
        if column[i] > 0:
            flat[i] = column[1]
    for each in alias:
        each[0] += 1
    m[0], m[2] = m[2], m[0]
    return before, row.copy(), column.copy()


def relax(new, old):
    new[1:-1] = 0.5 * (old[2:] + old[:-2]) + 0.1 * old[1:-1] ** 2


@agrees_in_every_mode(*ITERATIONS)
def test_swapped_buffers(x, n):
    a, b = x.copy(), np.zeros(6)
    for _ in range(n):
        relax(b, a)
        a, b = b, a
    return a - 2 * b


@agrees(*SIGNS)
def test_rebinding_is_not_writing(x):
    y = x
    y = y + 1
    y += 1
    z = x[:2]
    if x[0] > 0:
        z += 1
    return y


@agrees(({"a": X, "b": [X * 2]},))
def test_arrays_inside_arguments_are_written(state):
    state["a"] += 1
    state["b"][0] *= state["a"]


def bump(a, b):
    a += 1
    return a @ b


def test_one_array_passed_twice():
    compiled = wg.jit(bump)
    for aliased in (False, True, False):
        ours, theirs = X.copy(), X.copy()
        assert compiled(ours, ours if aliased else X) == pytest.approx(bump(theirs, theirs if aliased else X))
        np.testing.assert_array_equal(ours, theirs)


def test_overlapping_arguments_are_refused_even_after_compiling():
    compiled, x = wg.jit(bump), X.copy()
    compiled(x[:3], x[3:])
    with pytest.raises(wg.CompileError, match="overlap in memory"):
        compiled(x[:3], x[1:4])


def test_read_only_argument():
    x = X.copy()
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        wg.jit(bump)(x, X)


@refused("may or may not share memory", X)
def test_write_through_a_name_chosen_at_run_time(x):
    a, b = x * 2, x * 3
    chosen = a if x[0] > 0 else b
    chosen[0] = 0
    return a


@agrees(*SIGNS)
def test_write_through_a_chosen_name_when_the_others_are_dead(x):
    a, b = x * 2, x * 3
    chosen = a if x[0] > 0 else b
    chosen[0] = 0
    return chosen


@agrees_in_every_mode((X, 1), (X, 5))
def test_list_grows_in_a_loop(x, n):
    path = [x[:2]]
    for i in range(n):
        if x[i] > -1:
            path.append(np.sin(path[-1]) * x[i])
    return np.array(path).sum(0) * len(path)


@refused("may or may not share memory", X, 3)
def test_appended_array_is_written_afterwards(x, n):
    history, y = [], x.copy()
    for _ in range(n):
        y += 1
        history.append(y)
    return np.array(history)


@agrees(*ITERATIONS)
def test_operations_on_a_grown_list(x, n):
    found = [(i, x[i]) for i in range(n)]
    longer = found + [(9, x[0])]  # noqa: RUF005
    records = [{"step": i, "value": v} for i, v in longer]
    return found == [], found[1:], longer[::-1], records, (1, x[1]) in found, bool(found)


@agrees(*ITERATIONS)
def test_extend_by_a_run_time_length(x, n):
    items = [x[0]]
    items.extend(x[i] for i in range(n))
    items += items
    return items


@agrees(*SIGNS)
def test_assignment_at_a_run_time_position_of_a_list(x):
    totals = [0.0, 0.0]
    for v in x:
        totals[int(v > 0)] += v
    return totals


@agrees(*SIGNS)
def test_list_as_a_stack(x):
    stack, total = [abs(x[2])], 0.0
    while stack:
        width = stack.pop()
        if width < 0.3:
            total += width * width
        else:
            stack.append(width * 0.3)
            stack.append(width * 0.7)
    return total


@agrees(*SIGNS)
def test_list_is_changed_and_chosen_in_one_branch(x):
    a = [1.0]
    if x[0] > 0:
        a[0] = 5.0
        b = a
    else:
        b = [1.0]
    return b[0], a[0]


@agrees(*ITERATIONS)
def test_list_is_changed_and_replaced_in_a_loop(x, n):
    pair = [x[0], x[1]]
    for _ in range(n):
        pair[0] += 1
        pair = [pair[1], pair[0] * 2]
    pair[1] = 0.0
    return pair


@refused("chose between", X)
def test_append_to_a_list_chosen_at_run_time(x):
    low, high = [0.0], []
    (high if x[0] > 0 else low).append(x[0])
    return len(low), len(high)


@refused("chose between", X, 1)
def test_list_may_be_the_one_from_before_a_loop(x, n):
    first = current = previous = [x[0]]
    for _ in range(n):
        previous, current = current, [x[1]]
    previous[0] = 9.0
    return first[0]


@refused("item of a list that grows at run time", X, 3)
def test_item_is_changed_after_it_is_appended(x, n):
    rows = []
    for i in range(n):
        row = [x[i]]
        rows.append(row)
        if x[i] > 0:
            row[0] = 0.0
    rows[0][0] = 7.0
    return rows


@refused("changes the list that it goes through", X)
def test_list_grows_under_its_own_loop(x):
    work = [x[0]]
    for v in work:
        if v < 1:
            work.append(v * 2)
    return len(work)


@agrees(([X],))
def test_callers_list_is_changed(arrays):
    arrays.append(arrays[0])


@agrees(*SIGNS)
def test_dict_is_changed_in_branches_and_loops(x):
    totals = {"up": 0.0, "down": 0.0}
    for v in np.concatenate([x, x, x]):
        if v > 0:
            totals["up"] += v
        else:
            totals["down"] -= v
    for _ in range(20):
        totals = {name: total * 0.9 for name, total in totals.items()}
    totals["up"] = x[0]
    return totals


@pytest.mark.thorough
def test_overlap_is_found_among_many_written_arrays():
    def decay(arrays, a, b):
        for array in arrays:
            array *= 0.5
        return a + b

    compiled, table, other = wg.jit(decay), np.ones((2, 8)), np.ones(2)
    columns = list(table.T)
    assert compiled(columns[:6], columns[6], columns[6]).tolist() == [2, 2]
    assert table.tolist() == [[0.5] * 6 + [1, 1]] * 2
    for arrays, read in (([*columns[:5], table[0, 4:6]], other), (columns[:6], table[1, 6:4:-1])):
        with pytest.raises(wg.CompileError, match="overlap in memory"):
            compiled(arrays, other, read)
