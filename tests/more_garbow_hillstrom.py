"""Least-squares problems from Moré, Garbow and Hillstrom, "Testing unconstrained optimization software" (1981).

Each is a residual and its standard start, which is also tried at 10 and 100 times its size.
"""

import numpy as np

PROBLEMS = {}


def problem(*start):
    def register(residual):
        PROBLEMS[residual.__name__] = residual, np.array(start, float)
        return residual

    return register


@problem(-1.2, 1)
def rosenbrock(x):
    return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0]])


@problem(0.5, -2)
def freudenstein_roth(x):
    return np.array([x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1], x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1]])


@problem(0, 1)
def powell_badly_scaled(x):
    return np.array([1e4 * x[0] * x[1] - 1, np.exp(-x[0]) + np.exp(-x[1]) - 1.0001])


@problem(1, 1)
def brown_badly_scaled(x):
    return np.array([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2])


@problem(1, 1)
def beale(x):
    return np.array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** np.arange(1, 4))


@problem(0.3, 0.4)
def jennrich_sampson(x):
    i = np.arange(1, 11)
    return 2 + 2 * i - np.exp(i * x[0]) - np.exp(i * x[1])


@problem(-1, 0, 0)
def helical_valley(x):
    turn = np.arctan(x[1] / x[0]) / (2 * np.pi) + (0.5 if x[0] < 0 else 0)
    return np.array([10 * (x[2] - 10 * turn), 10 * (np.hypot(x[0], x[1]) - 1), x[2]])


@problem(1, 1, 1)
def bard(x):
    y = np.array([14, 18, 22, 25, 29, 32, 35, 39, 37, 58, 73, 96, 134, 210, 439]) / 100
    u = np.arange(1, 16)
    return y - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


@problem(0.4, 1, 0)
def gaussian(x):
    y = np.array([9, 44, 175, 540, 1295, 2420, 3521, 3989, 3521, 2420, 1295, 540, 175, 44, 9]) / 1e4
    return x[0] * np.exp(-x[1] * ((8 - np.arange(1, 16)) / 2 - x[2]) ** 2 / 2) - y


@problem(0.02, 4000, 250)
def meyer(x):
    y = [34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872]
    return x[0] * np.exp(x[1] / (45 + 5 * np.arange(1, 17) + x[2])) - np.array(y)


@problem(5, 2.5, 0.15)
def gulf(x):
    t = np.arange(1, 11) / 100
    return np.exp(-(np.abs(25 + (-50 * np.log(t)) ** (2 / 3) - x[1]) ** x[2]) / x[0]) - t


@problem(0, 10, 20)
def box(x):
    t = np.arange(1, 11) / 10
    return np.exp(-t * x[0]) - np.exp(-t * x[1]) - x[2] * (np.exp(-t) - np.exp(-10 * t))


@problem(3, -1, 0, 1)
def powell_singular(x):
    a, b, c, d = x
    return np.array([a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2])


@problem(-3, -1, -3, -1)
def wood(x):
    a, b, c, d = x
    return np.array([10 * (b - a * a), 1 - a, 90**0.5 * (d - c * c), 1 - c, 10**0.5 * (b + d - 2), (b - d) / 10**0.5])


@problem(0.25, 0.39, 0.415, 0.39)
def kowalik_osborne(x):
    y = np.array([1957, 1947, 1735, 1600, 844, 627, 456, 342, 323, 235, 246]) / 1e4
    u = np.array([4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625])
    return y - x[0] * (u * u + u * x[1]) / (u * u + u * x[2] + x[3])


@problem(25, 5, -5, -1)
def brown_dennis(x):
    t = np.arange(1, 21) / 5
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


@problem(0.5, 1.5, -1, 0.01, 0.02)
def osborne(x):
    y = [844, 908, 932, 936, 925, 908, 881, 850, 818, 784, 751, 718, 685, 658, 628, 603, 580, 558, 538, 522, 506, 490]
    y = np.array([*y, 478, 467, 457, 448, 438, 431, 424, 420, 414, 411, 406]) / 1e3
    t = 10 * np.arange(33)
    return y - x[0] - x[1] * np.exp(-t * x[3]) - x[2] * np.exp(-t * x[4])


@problem(1, 2, 1, 1, 1, 1)
def biggs(x):
    t = np.arange(1, 14) / 10
    y = np.exp(-t) - 5 * np.exp(-10 * t) + 3 * np.exp(-4 * t)
    return x[2] * np.exp(-t * x[0]) - x[3] * np.exp(-t * x[1]) + x[5] * np.exp(-t * x[4]) - y


@problem(*range(1, 11))
def penalty(x):
    return np.append(1e-5**0.5 * (x - 1), x @ x - 0.25)


@problem(*(1 - np.arange(1, 11) / 10))
def variably_dimensioned(x):
    total = np.arange(1, 11) @ (x - 1)
    return np.append(x - 1, [total, total**2])


@problem(*[0.1] * 10)
def trigonometric(x):
    return 10 - np.sum(np.cos(x)) + np.arange(1, 11) * (1 - np.cos(x)) - np.sin(x)


@problem(*[0.5] * 10)
def brown_almost_linear(x):
    return np.append(x[:-1] + np.sum(x) - 11, np.prod(x) - 1)


@problem(*(np.arange(1, 9) / 9))
def chebyquad(x):
    integrals = [0, -1 / 3, 0, -1 / 15, 0, -1 / 35, 0, -1 / 63]
    return np.polynomial.chebyshev.chebvander(2 * x - 1, 8)[:, 1:].mean(0) - np.array(integrals)
