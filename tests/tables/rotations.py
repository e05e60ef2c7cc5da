"""`scipy.spatial.transform`. `zero` and `half` are the rotation vectors of the identity and of half turns."""

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation, Slerp

from tables.core import SAMPLES as CORE

_RANDOM = np.random.default_rng(3)
_TURNS = _RANDOM.normal(size=(4, 3))

SAMPLES = CORE | {
    "zero": np.zeros(3),
    "half": np.pi * np.array([[1, 0, 0], [0, -0.6, 0.8], [0, 0, 1]]),
    "turn": np.array([0.4, -2.0, 1.7]),
    "turns": _TURNS,
    "short": np.array([0.06, 0.066])[:, None] * [0.6, 0, 0.8],  # on both sides of where the series end
    "shifts": _RANDOM.normal(size=(4, 3)),
    "twists": _RANDOM.normal(size=(4, 6)),
    "masses": np.array([0.5, 1.0, 2.0, 0.7]),
    "eye": np.eye(3),
    "flips": np.array([np.diag([1.0, -1, -1]), np.diag([-1.0, 1, -1]), np.diag([-1.0, -1, 1])]),
    "rotation": Rotation.from_rotvec([0.3, 4.0, -1]),
    "stack": Rotation.from_rotvec(2 * _TURNS),
    "poses": RigidTransform.from_exp_coords(_RANDOM.normal(size=(4, 6))),
    "slerp": Slerp([0, 1, 3, 4], Rotation.from_rotvec(_TURNS)),
}


def _named(rows):
    """With `R`, `T` and `S` for the three classes."""
    prefix = "st = scipy.spatial.transform; R, T, S = st.Rotation, st.RigidTransform, st.Slerp; "
    return "\n".join(prefix + row.strip() for row in rows.strip().splitlines())


def _joined(rows):
    """With the results of each row as one vector."""
    split = [row.rpartition("; ") for row in rows.splitlines()]
    return "\n".join(f"{statements}; np.concatenate([{results}], axis=None)" for statements, _, results in split)


_SMOOTH = {
    "vectors": """
        R.from_rotvec(turns).as_quat(), R.from_rotvec(short).as_rotvec(), R.from_quat(v[:4]).as_rotvec(True)
        R.from_mrp(turn).as_matrix(), R.from_rotvec(3 * turns).as_mrp(), R.from_rotvec(turn).magnitude()
        (R.from_rotvec(turns) * rotation.inv()).apply(turn), R.from_rotvec(turn).apply(shifts, inverse=True)
        (R.from_rotvec(turn) ** x).as_quat(), (stack ** masses[1]).as_matrix()
    """,
    "identity": """
        R.from_rotvec(zero).as_rotvec(), R.from_mrp(zero).as_mrp(), (R.from_rotvec(zero) ** 0.3).as_quat()
        R.from_matrix(eye).as_rotvec(), R.from_euler("xyz", zero).as_euler("ZYX")
        t = T.from_exp_coords(np.r_[zero, turn]); t.as_matrix(), t.as_exp_coords()
    """,
    "half turns": """
        R.from_matrix(flips).as_matrix(), R.from_rotvec(R.from_rotvec(half).as_rotvec()).as_matrix()
        np.sin(R.from_rotvec(half[::2]).as_euler("xyz")), np.sin(R.from_quat(np.r_[zero, -1]).as_euler("XYZ"))
        T.from_exp_coords(T.from_components(turn, R.from_rotvec(half)).as_exp_coords()).as_matrix()
    """,
    "angles": """
        R.from_euler("ZYZ", turns).as_euler("zxy"), R.from_euler("xz", turn[:2], True).as_euler("yxy", True)
        R.from_davenport(np.eye(3)[[2, 0, 2]], "e", turns).as_davenport([[1, 0, 0], [0, 2, 0], [1, 0, 1]], "i")
    """,
    "fits": """
        R.from_matrix(eye + 0.3 * turns[:3]).as_quat(), R.from_matrix(turns[:3], assume_valid=True).as_quat()
        R.from_rotvec(turns).mean(masses).as_matrix(), R.from_rotvec(np.stack([zero, zero])).mean().as_rotvec()
    """,
    "alignment": """
        r, d, s = R.align_vectors(turns, shifts, masses, True); r.as_quat(), d, s
        R.align_vectors(eye, np.eye(3))[0].as_rotvec(), R.align_vectors(flips[0], eye)[0].as_matrix()
    """,
    "pinned alignment": """
        R.align_vectors(turn, shifts[0])[0].as_quat(), R.align_vectors(eye[0], [1, 0, 0])[0].as_rotvec()
        r, d = R.align_vectors(turns, shifts, [1, np.inf, 2, 3]); r.as_quat(), d
    """,
    "transforms": """
        t = T.from_exp_coords(twists); (t * poses[1].inv()).as_exp_coords(), t.apply(turn, True), t.as_dual_quat()
        T.from_exp_coords(np.hstack([short, shifts[:2]])).inv().as_exp_coords(), (poses**x).translation
        T.from_dual_quat(np.r_[twists[0], 1, 2], scalar_first=True).as_matrix(), poses.mean(masses).as_matrix()
    """,
    "interpolation": """
        S(np.cumsum(masses), R.from_rotvec(turns))([0.9, 3.7]).as_quat(), slerp(x).as_rotvec()
        S([0, 1], R.from_rotvec([zero, 0 * turn]))(x / 4).as_rotvec()
    """,
}
SMOOTH = {name: _joined(_named(rows)) for name, rows in _SMOOTH.items()}

EDGES = {
    "rotations": _named("""
        R.from_rotvec(v[:3]).as_matrix(), R.from_rotvec(v[:3]).as_rotvec()
        R.from_quat(v[:4]).as_rotvec(), R.from_quat(v[:4]).magnitude() ** 2
    """)
}

_OTHERS = {
    "conventions": """
        R(v[:4], scalar_first=True).as_quat(True), R([0, -x, x, 0]).as_rotvec(), stack.as_quat(scalar_first=True)
        R.from_rotvec(single[:3] * 50, True).as_quat(), R.from_euler("y", x).as_quat(), R.from_matrix(flips).as_quat()
        (stack**1).as_quat(), (stack**-1).as_quat(), (stack**0).as_quat(), poses.rotation.as_quat()
        stack.approx_equal(stack[1]), rotation.approx_equal(stack, 170, True), stack.mean().as_matrix()
    """,
    "constructors": """
        scipy.spatial.transform.Rotation(m).as_quat(), scipy.spatial.transform.Slerp(range(4), stack)(x).as_quat()
        scipy.spatial.transform.RigidTransform(poses.as_matrix()).as_exp_coords()
    """,
    "stacks": """
        stack[1:].as_quat(), stack[[2, 0]].as_quat(), stack[masses > 0.8].as_quat(), len(stack), rotation.single
        R.concatenate([stack, rotation]).as_quat(), R.concatenate(rotation).as_quat(), [r.magnitude() for r in stack]
        r = R.identity(3); s = r[:]; r[1] = rotation; r.as_quat(), s.as_quat(), R.identity(shape=(2, 1)).as_matrix()
        r = R.from_rotvec(twists.reshape(4, 2, 3)); r.apply(turns[:, None]), r[1].as_quat(), r.mean(axis=0).as_matrix()
        t = T.identity(4); t[::2] = poses[0]; T.concatenate([t, poses[3]]).as_matrix(), t.shape, t[1].single
    """,
    "gimbal lock": """
        R.from_euler("xyz", [x, np.pi / 2, 0.2]).as_euler("xyz", suppress_warnings=True)
        R.from_euler("ZXZ", [[x, 0, 0.2], [x, np.pi, 0.2]]).as_euler("ZXZ", suppress_warnings=True)
        stack.as_davenport([[0, 0, 1], [0, 1, 0], [1, 0, 0]], "e"), stack.as_davenport(eye, "extrinsic", True)
    """,
    "groups": """
        r, i, j = stack.reduce(R.from_rotvec(shifts), R.from_rotvec(half), True); r.as_quat(), i, j
        rotation.reduce(R.create_group("C3", "X")).as_quat(), R.create_group("O").as_matrix(), stack.reduce().as_quat()
        R.random(3, rng=n).as_quat(), R.random(random_state=5).as_quat()
        R.random(2, np.random.default_rng(n)).as_quat()
    """,
    "components": """
        T.from_matrix(poses.as_matrix()).as_matrix(), T.from_rotation(stack).as_matrix()
        T.from_translation(turn).apply(turns), T.from_dual_quat(0 * long[:8]).as_matrix()
        t, r = T.from_components(shifts, rotation).as_components(); t, r.as_quat()
        R.align_vectors(turn, -turn)[0].as_matrix(), R.align_vectors(flips[2], eye, [np.inf, 1, 1])[0].as_matrix()
    """,
}
OTHERS = {name: _named(rows) for name, rows in _OTHERS.items()}

_ERRORS = {
    "R.from_quat(0 * v[:4])": "zero norm",
    "R.from_matrix(-eye)": "Non-positive determinant",
    "R.from_euler('xx', turn[:2])": "unlike the last",
    "R.from_davenport(turns[:2], 'e', turn[:2])": "orthogonal",
    "R.align_vectors(turns, shifts, -masses)": "negative",
    "T.from_matrix(2 * np.eye(4) * x)": "last row",
    "stack * stack[:3]": "broadcast",
    "rotation[0]": "not subscriptable",
    "slerp(9 * x)": "within the range",
}
ERRORS = {_named(row): message for row, message in _ERRORS.items()}

REFUSALS = {_named("R(v[:4], normalize=False)"): "normalize=False"}

THOROUGH = (*SMOOTH, *list(OTHERS)[1:], *list(ERRORS)[2:])
