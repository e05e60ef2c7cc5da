"""Generated pose graphs and bundle adjustments, each at two sizes. The pose graphs race GTSAM."""

import time
from importlib.util import find_spec

import numpy as np
from scipy.spatial.transform import Rotation

import wengert as wg
from benchmarks.measure import best_times, in_fresh_process, peak_bytes
from benchmarks.report import conclude, duration, megabytes, print_header, print_row

LAP = 50
"""A pose graph winds around a tube, and each pose sees the one a lap before."""


def _relative(tail, head):
    back = Rotation.from_rotvec(tail[:, :3]).inv()
    return back * Rotation.from_rotvec(head[:, :3]), back.apply(head[:, 3:] - tail[:, 3:])


def _edge_errors(poses, weights, tails, heads, measured, first):
    turn, shift = _relative(poses[tails], poses[heads])
    errors = np.hstack([(Rotation.from_rotvec(-measured[:, :3]) * turn).as_rotvec(), shift - measured[:, 3:]])
    return weights[:, None] * errors, poses[0] - first


def _pose_graph(count):
    random, angle = np.random.default_rng(0), 2 * np.pi * np.arange(count) / LAP
    turns = Rotation.from_rotvec(angle[:, None] * [0, 0, 1]).as_rotvec()
    truth = np.hstack([turns, np.stack([8 * np.cos(angle), 8 * np.sin(angle), angle / 6], 1)])
    tails = np.concatenate([np.arange(count - 1), np.arange(count - LAP)])
    heads = np.concatenate([np.arange(1, count), np.arange(LAP, count)])
    turn, shift = _relative(truth[tails], truth[heads])
    measured = np.hstack([turn.as_rotvec(), shift]) + 0.01 * random.normal(size=(len(tails), 6))
    start = truth + 0.1 * random.normal(size=truth.shape)
    return _edge_errors, start, (tails, heads, measured, start[0])


def _projected(cameras, points):
    seen = Rotation.from_rotvec(cameras[:, :3]).apply(points) + cameras[:, 3:6]
    plane = seen[:, :2] / seen[:, 2:]
    square = np.sum(plane**2, 1, keepdims=True)
    return cameras[:, 6:7] * (1 + square * (cameras[:, 7:8] + square * cameras[:, 8:])) * plane


def _image_errors(scene, weights, cameras, points, pixels):
    return weights[:, None] * (_projected(scene[0][cameras], scene[1][points]) - pixels)


def _bundle(count):
    """A hundred cameras stand in a row, and five of them see each point. Nothing fixes the gauge."""
    random, stations, points = np.random.default_rng(0), 100, np.arange(count) // 5
    first = random.integers(0, stations - 12, count // 5)
    cameras = first[points] + 3 * (np.arange(count) % 5)
    turns, places = 0.1 * random.normal(size=(stations, 3)), random.normal(size=(stations, 3))
    places[:, 0] = np.arange(stations) / 2
    lenses = np.tile([500.0, 0, 0], (stations, 1))
    cloud = random.uniform([-3, -6, 8], [9, 6, 16], (count // 5, 3)) + first[:, None] * [0.5, 0, 0]
    truth = np.hstack([turns, -Rotation.from_rotvec(turns).apply(places), lenses]), cloud
    pixels = _projected(truth[0][cameras], cloud[points]) + random.normal(size=(count, 2))
    shaken = truth[0] + np.repeat([1e-4, 0.05, 0], 3) * random.normal(size=(stations, 9))
    return _image_errors, (shaken, cloud + 0.1 * random.normal(size=cloud.shape)), (cameras, points, pixels)


def _by_gtsam(start, tails, heads, measured, first):
    import gtsam

    def pose(row):
        return gtsam.Pose3(gtsam.Rot3.Expmap(row[:3]), row[3:])

    graph, values, noise = gtsam.NonlinearFactorGraph(), gtsam.Values(), gtsam.noiseModel.Unit.Create(6)
    graph.add(gtsam.PriorFactorPose3(0, pose(first), noise))
    for tail, head, row in zip(tails, heads, measured, strict=True):
        graph.add(gtsam.BetweenFactorPose3(tail, head, pose(row), noise))
    for number, row in enumerate(start):
        values.insert(number, pose(row))
    settings = gtsam.LevenbergMarquardtParams()
    settings.setRelativeErrorTol(1e-10)
    settings.setAbsoluteErrorTol(0)
    return graph, lambda: gtsam.LevenbergMarquardtOptimizer(graph, values, settings).optimize()


def _measure(make, count):
    residual, start, data = make(count)
    weights = np.ones(len(data[0]))

    def solve(weights, start, data):
        return wg.least_squares(residual, start, args=(weights, *data), sparse=True)

    def outcome(weights, start, data):
        x = solve(weights, start, data).x
        return np.mean(x[0][:, 6]) if make is _bundle else np.sum(x[:, 3:] ** 2)

    compiled, gradient, begun = wg.jit(solve), wg.grad(outcome), time.perf_counter()
    fit, memory = peak_bytes(lambda: compiled(weights, start, data))
    first = time.perf_counter() - begun
    assert fit.success and np.isfinite(gradient(weights, start, data)).all()
    calls = [lambda: compiled(weights, start, data), lambda: gradient(weights, start, data)]
    if make is _pose_graph and find_spec("gtsam"):
        graph, optimise = _by_gtsam(start, *data)
        assert fit.cost < 1.001 * graph.error(optimise()), "the answers differ"
        calls.append(optimise)
    return first, memory, int(fit.nit), *best_times(*calls, rounds=3)


def sparse_fits():
    columns = ["problem", "first call", "its memory", "steps", "solve", "with its gradient", "GTSAM"]
    print_header("Sparse least squares", columns)
    met = True
    for make, count, name in ((_pose_graph, 2500, "poses"), (_bundle, 5000, "observations")):
        for size in (count, 10 * count):
            first, memory, steps, solve, gradient, *peer = in_fresh_process(_measure, make, size)
            cells = duration(first), megabytes(memory), f"{steps}", duration(solve), duration(gradient)
            print_row(f"{size:,} {name}", *cells, *(map(duration, peer) if peer else [""]))
            met &= gradient <= 1.5 * solve and all(2 * solve <= theirs for theirs in peer)
    return conclude("twice GTSAM's speed, and a gradient for half as much again", met)
