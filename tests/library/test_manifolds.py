"""Rotations and rigid transforms as pytrees, and as the unknowns of the solvers."""

import numpy as np
import pytest
from oracles import close, slope, thorough
from scipy.spatial.transform import RigidTransform, Rotation, Slerp

import wengert as wg
from wengert.library.support.manifolds import has_manifold, retract, tangent_coordinates

RANDOM = np.random.default_rng(0)
POINTS, NOISE, DIRECTION = RANDOM.normal(size=(3, 8, 3))
TURNS = Rotation.from_rotvec(POINTS)
POSES = RigidTransform.from_components(NOISE, TURNS)
HALF_TURN = Rotation.from_rotvec([0, 0, np.pi])


def assert_same_element(got, expected, tolerance=1e-12):
    assert type(got) is type(expected)
    assert got.shape == expected.shape
    close(got.as_matrix(), expected.as_matrix(), tolerance, terms=1)


def test_they_pass_in_and_out():
    @wg.jit
    def f(state):
        return {"turn": state["turn"].inv(), "same": state["turn"], "pose": POSES[2] * state["pose"]}

    for turn, pose in [(TURNS[0], POSES), (TURNS[1], POSES.inv())]:
        got = f({"turn": turn, "pose": pose})
        close(got["turn"].as_quat(), turn.inv().as_quat())
        assert_same_element(got["pose"], POSES[2] * pose)
        assert got["same"] is turn


def test_a_change_between_calls_is_seen_and_one_inside_is_refused():
    turns = Rotation.identity(2)
    f = wg.jit(lambda: turns.as_quat())
    f()
    turns[1] = HALF_TURN
    close(f(), turns.as_quat())

    def change():
        turns[0] = HALF_TURN

    with pytest.raises(wg.CompileError, match="cannot be set"):
        wg.jit(change)()


def test_one_keeps_its_value_when_the_array_that_made_it_changes():
    def f(shift):
        pose = RigidTransform.from_translation(shift)
        shift[:] = 0
        pose.translation[:] = 0
        return pose.translation

    close(wg.jit(f)(np.ones(3)), np.ones(3))


@pytest.mark.thorough
def test_loops_carry_and_collect_them():
    def path(rates, count):
        turn, seen = Rotation.identity(), []
        for k in range(count):
            step = Rotation.from_rotvec(rates[k % 8] / 10)
            turn = turn * step * turn.inv() * turn if rates[k % 8, 0] > 0 else step * turn
            seen.append(turn)
        for each in TURNS:
            turn = turn * each
        return turn, seen, Rotation.concatenate(seen)

    got, expected = wg.jit(path)(POINTS, 200), path(POINTS, 200)
    for ours, theirs in [(got[0], expected[0]), (got[1][77], expected[1][77]), (got[2], expected[2])]:
        assert_same_element(ours, theirs)
    gradient = wg.grad(lambda rates, count: path(rates, count)[0].as_matrix()[0, 1])(POINTS, 200)
    close(np.vdot(gradient, DIRECTION), slope(lambda t: path(POINTS + t * DIRECTION, 200)[0].as_matrix()[0, 1]))


@pytest.mark.thorough
def test_vmap_maps_over_a_stack():
    got = wg.vmap(lambda pose, v: pose * RigidTransform.from_translation(v))(POSES, POINTS)
    assert_same_element(got, POSES * RigidTransform.from_translation(POINTS))
    with pytest.raises(ValueError, match="use None in in_axes"):
        wg.vmap(lambda turn, v: turn.apply(v))(HALF_TURN, POINTS[:4])


@pytest.mark.thorough
def test_python_is_given_the_real_objects(capsys):
    def f(v):
        turn = Rotation.from_rotvec(v)
        print(turn)
        return Slerp([0, 1], Rotation.concatenate([turn, HALF_TURN])), is_real(turn)

    is_real = wg.callback(lambda turn: np.float64(isinstance(turn, Rotation)), wg.Spec(()))
    slerp, was_real = wg.jit(f)(POINTS[0])
    assert was_real
    assert capsys.readouterr().out.startswith("Rotation.from_matrix(")
    assert_same_element(slerp(0.3), Slerp([0, 1], Rotation.concatenate([TURNS[0], HALF_TURN]))(0.3))


@pytest.mark.thorough
def test_their_functions_may_be_passed_around():
    assert_same_element(wg.vmap(Rotation.from_rotvec)(POINTS), TURNS)
    close(wg.jit(lambda turns: Rotation.as_matrix(turns))(TURNS), TURNS.as_matrix())


def test_derivatives_are_of_coordinates():
    with pytest.raises(wg.CompileError, match=r"no derivative by a Rotation(.|\n)*from_rotvec\(v\)"):
        wg.grad(lambda turn: turn.as_matrix()[0, 1])(HALF_TURN)
    with pytest.raises(wg.CompileError, match=r"no derivative of a Rotation(.|\n)*has_aux"):
        wg.jacobian(lambda v: Rotation.from_rotvec(v))(POINTS[0])

    def moved(v):
        turn = HALF_TURN * Rotation.from_rotvec(v)
        return turn.as_matrix()[0, 1], turn

    gradient, turn = wg.grad(moved, has_aux=True)(np.zeros(3))
    close(gradient, [0, 0, 1])
    assert_same_element(turn, HALF_TURN)


def test_numpy_source_does_not_freeze_an_argument():
    with pytest.raises(wg.CompileError, match="pass them as arrays"):
        wg.jit(lambda turn: turn.as_quat()).source(HALF_TURN)


@pytest.mark.thorough
def test_tangent_coordinates_and_retraction():
    @wg.jit
    def f(tree, change):
        return has_manifold(tree), has_manifold(change), tangent_coordinates(tree), retract(tree, change)

    twist = np.hstack([POINTS, NOISE])
    has, has_too, zero, moved = f((HALF_TURN, [POSES, 2.0]), (POINTS[0], [twist, 3.0]))
    assert (has, has_too, zero[0].tolist(), zero[1][0].shape, zero[1][1]) == (True, False, [0, 0, 0], (8, 6), 2)
    assert_same_element(moved[0], HALF_TURN * TURNS[0])
    assert_same_element(moved[1][0], POSES * RigidTransform.from_exp_coords(twist))
    assert moved[1][1] == 3


SEEN = HALF_TURN.apply(POINTS) + [1, 2, 3] + 0.01 * NOISE


def misfit(pose, seen):
    return pose.apply(POINTS) - seen


def by_kabsch(seen):
    turn = Rotation.align_vectors(seen - seen.mean(0), POINTS - POINTS.mean(0))[0]
    return RigidTransform.from_components(seen.mean(0) - turn.apply(POINTS.mean(0)), turn)


def fitted(seen, start, **options):
    return wg.least_squares(misfit, start, args=(seen,), **options)


def minimised(seen, start):
    return wg.minimize(lambda pose: np.sum(misfit(pose, seen) ** 2), start)


@pytest.mark.parametrize(
    ("solve", "options"),
    [
        thorough(fitted, {}),
        thorough(fitted, {"method": "gn", "sparse": True}),
        thorough(fitted, {"backward": "unroll"}),
        thorough(fitted, {"backward": "truncated"}),
        thorough(fitted, {"backward": "dlm"}),
        thorough(minimised, {}),
    ],
)
def test_a_fit_through_half_a_turn_has_its_derivative(solve, options):
    def entry(seen, start):
        found = solve(seen, start, **options)
        return np.sum(found.x.as_matrix()[:2]), found

    expected = slope(lambda t: np.sum(by_kabsch(SEEN + t * DIRECTION).as_matrix()[:2]))
    differentiated = wg.grad(entry, has_aux=True)
    for start in [RigidTransform.identity(), by_kabsch(SEEN), *POSES]:
        gradient, found = differentiated(SEEN, start)
        assert found.success
        assert_same_element(found.x, by_kabsch(SEEN), 1e-10)
        if found.nit > 3 or "backward" not in options:
            close(np.vdot(gradient, DIRECTION), expected, 1e-6)


@pytest.mark.thorough
def test_second_derivatives_and_the_jacobian():
    def entry(t):
        found = fitted(SEEN + t * DIRECTION, RigidTransform.identity())
        return found.x.as_matrix()[0, 1], found.jac

    second, jac = wg.hessian(entry, has_aux=True)(0.0)
    close(second, slope(lambda s: slope(lambda t: by_kabsch(SEEN + (s + t) * DIRECTION).as_matrix()[0, 1])), 1e-5)
    twist = np.r_[POINTS[0], POINTS[1]]
    close(jac @ twist, slope(lambda t: misfit(by_kabsch(SEEN) * RigidTransform.from_exp_coords(t * twist), 0)).ravel())


def wound(x, angle):
    """The rotation must follow a number, which goes round and round."""
    turn, own = x
    return 10 * (turn * Rotation.from_rotvec(own * np.array([0.6, 0, 0.8])).inv()).as_rotvec(), np.arcsinh(own - angle)


@pytest.mark.parametrize(
    "solve",
    [
        thorough(lambda start, angle: wg.root(wound, start, angle)),
        thorough(lambda start, angle: wg.least_squares(wound, start, angle, bounds=(None, (None, 30.0)))),
        thorough(lambda start, angle: wg.minimize(lambda x: np.sum(np.r_[wound(x, angle)] ** 2), start)),
    ],
)
def test_a_solve_may_turn_many_times(solve):
    def entry(angle):
        found = solve((Rotation.identity(), 0.0), angle)
        return found.x[0].as_matrix()[1, 1], found.success

    differentiated = wg.value_and_grad(entry, has_aux=True)
    for angle in [0.0, np.pi, 4.0, 2 * np.pi, 20.0]:
        (value, success), derivative = differentiated(angle)
        assert success
        close([value, derivative], [np.cos(angle), -np.sin(angle)], terms=1)


@pytest.mark.thorough
def test_a_pose_graph_and_a_batch_of_them():
    tails, heads = np.r_[0:8, 0:4], np.r_[1:8, 0, 4:8]

    def residual(poses, measured):
        edges = (measured.inv() * poses[tails].inv() * poses[heads]).as_exp_coords()
        return edges, (POSES[0].inv() * poses[0]).as_exp_coords()

    def solved(error):
        start = POSES * RigidTransform.from_exp_coords(error)
        return wg.least_squares(residual, start, args=(POSES[tails].inv() * POSES[heads],), sparse=True)

    found = wg.vmap(solved)(RANDOM.normal(size=(3, 8, 6)) * np.array([0, 0.1, 0.4])[:, None, None])
    assert np.all(found.success)
    for poses in found.x:
        assert_same_element(poses, POSES)


def test_bad_problems_are_refused():
    with pytest.raises(TypeError, match="as_rotvec"):
        wg.least_squares(lambda turn: turn * HALF_TURN, Rotation.identity())


@pytest.mark.thorough
def test_a_rotation_has_no_bounds():
    with pytest.raises(ValueError, match="give None for it"):
        wg.least_squares(wound, (Rotation.identity(), 0.0), 1.0, bounds=(0, 1))
