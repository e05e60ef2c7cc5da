"""Programs with `scipy.sparse`, as practitioners write them. Each takes a vector, and gives a number."""

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from scipy.sparse import coo_matrix, csr_matrix, diags, dok_matrix, lil_matrix

PROGRAMS = {}


def starting_at(x):
    def register(function):
        PROGRAMS[function.__name__] = function, np.asarray(x, float)
        return function

    return register


def square_mesh(m):
    nodes = np.stack(np.meshgrid(*[np.linspace(0, 1, m + 1)] * 2, indexing="ij"), -1).reshape(-1, 2)
    c = (np.arange(m)[:, None] * (m + 1) + np.arange(m)).ravel()
    triangles = np.r_[np.c_[c, c + m + 1, c + 1], np.c_[c + 1, c + m + 1, c + m + 2]]
    return nodes, triangles, np.flatnonzero(((nodes == 0) | (nodes == 1)).any(1))


NODES, TRIANGLES, BOUNDARY = square_mesh(8)
JOINTS = np.array([[i, j] for i in range(8) for j in range(2)], float)
BARS = np.array([(a, b) for a in range(16) for b in range(a + 1, 16) if np.hypot(*(JOINTS[a] - JOINTS[b])) < 1.5])


@starting_at(np.zeros(32))
def truss(shift):
    coords = JOINTS + shift.reshape(-1, 2)
    ndof = 2 * len(coords)
    K = lil_matrix((ndof, ndof))
    for n1, n2 in BARS:
        dx, dy = coords[n2] - coords[n1]
        L = np.sqrt(dx**2 + dy**2)
        c, s = dx / L, dy / L
        t = np.array([-c, -s, c, s])
        dofs = [2 * n1, 2 * n1 + 1, 2 * n2, 2 * n2 + 1]
        K[np.ix_(dofs, dofs)] += 200.0 / L * np.outer(t, t)
    F = np.zeros(ndof)
    F[-1] = -1.0
    free = np.setdiff1d(np.arange(ndof), [0, 1, 2, 3])
    u = np.zeros(ndof)
    u[free] = spla.spsolve(K.tocsr()[free, :][:, free], F[free])
    reactions = K.dot(u) - F
    return F @ u + 1e-2 * reactions[0] ** 2


@starting_at(np.zeros(3))
def crank_nicolson(p):
    nx, dt = 24, 1e-3
    h = 1.0 / (nx + 1)
    e = np.ones(nx)
    D = sp.spdiags([e, -2 * e, e], [-1, 0, 1], nx, nx) / h**2
    eye = sp.identity(nx)
    L = np.exp(p[0]) * sp.kron(eye, D) + np.exp(p[1]) * sp.kron(D, eye) - p[2] * sp.eye(nx * nx)
    A = (sp.eye(nx * nx) - 0.5 * dt * L).tocsc()
    B = (sp.eye(nx * nx) + 0.5 * dt * L).tocsr()
    solve = spla.factorized(A)
    x = np.linspace(h, 1 - h, nx)
    u = np.outer(np.sin(np.pi * x), x * (1 - x)).flatten()
    probes = []
    for step in range(500):
        u = solve(B.dot(u) + dt)
        if step % 50 == 0:
            probes.append(u[nx * nx // 2 + 5])
    return np.sum(np.array(probes) ** 2)


@starting_at(np.zeros(400))
def helmholtz(contrast):
    n, h = 20, 0.05
    sigma = np.zeros(n)
    sigma[:4], sigma[-4:] = np.linspace(2, 0.5, 4), np.linspace(0.5, 2, 4)
    S = sp.diags(1 / (1 + 1j * sigma))
    Df = sp.diags([-1, 1], [0, 1], shape=(n, n), dtype=complex) / h
    D2 = -S @ Df.conj().T @ S @ Df
    laplacian = sp.kronsum(D2, D2, format="csr")
    sources = np.zeros((n * n, 3), dtype=complex)
    sources[[6 * n + 6, 10 * n + 6, 14 * n + 6], [0, 1, 2]] = 1 / h**2
    receivers = sp.eye(n * n, format="csr")[np.arange(5, 15) * n + 14]
    misfit = 0.0
    for omega in [8.0, 11.0]:
        A = laplacian + omega**2 * sp.diags(1 + contrast, 0)
        fields = spla.spsolve(A.tocsc(), sources)
        misfit += 0.5 * np.linalg.norm(receivers @ fields - 0.1) ** 2
    return misfit


POINTS = np.random.default_rng(0).normal(size=(60, 3))
NEIGHBOURS = np.argsort(np.linalg.norm(POINTS[:, None] - POINTS, axis=2), axis=1)[:, 1:7]


@starting_at(np.ones(3))
def spectral_graph(scales):
    n, k = NEIGHBOURS.shape
    rows, cols = np.repeat(np.arange(n), k), NEIGHBOURS.ravel()
    W = csr_matrix((np.sum(((POINTS[rows] - POINTS[cols]) * scales) ** 2, axis=1), (rows, cols)), shape=(n, n))
    W.data = np.exp(-W.data / 2)
    W = W.maximum(W.T)
    degree = np.asarray(W.sum(axis=1)).flatten()
    D = diags(degree**-0.5)
    L = sp.identity(n) - D.dot(W).dot(D)
    values, vectors = spla.eigsh(L, k=3, which="SM")
    labels = np.zeros(n)
    labels[:3] = [1, -1, 1]
    spread = spla.spsolve(sp.identity(n) + 5 * L, labels)
    return np.sort(values)[1] + np.sum(vectors[:, 1] ** 4) + spread @ POINTS[:, 0]


@starting_at(np.ones(20))
def beam_modes(depth):
    ne = len(depth)
    le, n = 1.0 / ne, 2 * (ne + 1)
    ke = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]) / le**3
    me = np.array([[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]) * le / 420
    K, M = sp.lil_array((n, n)), sp.lil_array((n, n))
    for e in range(ne):
        K[2 * e : 2 * e + 4, 2 * e : 2 * e + 4] += depth[e] ** 3 / 12 * ke
        M[2 * e : 2 * e + 4, 2 * e : 2 * e + 4] += depth[e] * me
    K, M = K[2:, 2:].tocsc(), M[2:, 2:].tocsc()
    w2, phi = spla.eigsh(K, k=4, M=M, sigma=0, which="LM")
    order = np.argsort(w2)
    frequencies, phi = np.sqrt(w2[order]) / (2 * np.pi), phi[:, order]
    tip = phi[-2] ** 2 / np.diag(phi.T @ M @ phi)
    return np.sum((frequencies / np.array([0.2, 1, 3, 6]) - 1) ** 2) + np.sum(tip / w2)


def quad_stiffness(nu=0.3):
    k = np.array([1 / 2 - nu / 6, 1 / 8 + nu / 8, -1 / 4 - nu / 12, -1 / 8 + 3 * nu / 8, -1 / 4 + nu / 12])
    k = np.append(k, [-1 / 8 - nu / 8, nu / 6, 1 / 8 - 3 * nu / 8])
    rows = ["01234567", "10765432", "27056341", "36507214", "45670123", "54321076", "63412705", "72143650"]
    return k[[[int(c) for c in row] for row in rows]] / (1 - nu**2)


KE = quad_stiffness()


@starting_at(np.full(12 * 6, 0.5))
def topology(x, nelx=12, nely=6, rmin=1.5, penal=3.0):
    ndof = 2 * (nelx + 1) * (nely + 1)
    edofMat = np.zeros((nelx * nely, 8), dtype=int)
    for elx in range(nelx):
        for ely in range(nely):
            n1, n2 = (nely + 1) * elx + ely, (nely + 1) * (elx + 1) + ely
            edofMat[ely + elx * nely, :] = 2 * np.array([n1 + 1] * 2 + [n2 + 1] * 2 + [n2] * 2 + [n1] * 2) + [0, 1] * 4
    iK = np.kron(edofMat, np.ones((8, 1))).flatten()
    jK = np.kron(edofMat, np.ones((1, 8))).flatten()
    nfilter = int(nelx * nely * ((2 * (np.ceil(rmin) - 1) + 1) ** 2))
    iH, jH, sH = np.zeros(nfilter), np.zeros(nfilter), np.zeros(nfilter)
    cc = 0
    for i in range(nelx):
        for j in range(nely):
            for k in range(int(np.maximum(i - (np.ceil(rmin) - 1), 0)), int(np.minimum(i + np.ceil(rmin), nelx))):
                for m in range(int(np.maximum(j - (np.ceil(rmin) - 1), 0)), int(np.minimum(j + np.ceil(rmin), nely))):
                    iH[cc], jH[cc] = i * nely + j, k * nely + m
                    sH[cc] = np.maximum(0.0, rmin - np.sqrt((i - k) * (i - k) + (j - m) * (j - m)))
                    cc = cc + 1
    H = coo_matrix((sH, (iH, jH)), shape=(nelx * nely, nelx * nely)).tocsc()
    Hs = H.sum(1)
    xPhys = np.asarray(H * x[np.newaxis].T / Hs)[:, 0]
    dofs = np.arange(ndof)
    fixed = np.union1d(dofs[0 : 2 * (nely + 1) : 2], np.array([ndof - 1]))
    free = np.setdiff1d(dofs, fixed)
    f, u = np.zeros((ndof, 1)), np.zeros((ndof, 1))
    f[1, 0] = -1
    sK = ((KE.flatten()[np.newaxis]).T * (1e-9 + xPhys**penal * (1 - 1e-9))).flatten(order="F")
    K = coo_matrix((sK, (iK, jK)), shape=(ndof, ndof)).tocsc()
    K = K[free, :][:, free]
    u[free, 0] = spla.spsolve(K, f[free, 0])
    ce = (np.dot(u[edofMat].reshape(nelx * nely, 8), KE) * u[edofMat].reshape(nelx * nely, 8)).sum(1)
    return ((1e-9 + xPhys**penal * (1 - 1e-9)) * ce).sum()


@starting_at(np.zeros(2))
def upwind_transport(velocity):
    n, h = 15, 1 / 14
    A, b = dok_matrix((n * n, n * n), dtype=np.float64), np.ones(n * n)
    for i in range(n):
        for j in range(n):
            k = i * n + j
            if i == 0 or j == 0 or i == n - 1 or j == n - 1:
                A[k, k] = 1.0
                b[k] = 0.0
            else:
                A[k, k] = 4 / h**2 + (velocity[0] + velocity[1]) / h
                A[k, k - n] = -1 / h**2 - velocity[0] / h
                A[k, k - 1] = -1 / h**2 - velocity[1] / h
                A[k, k + n] = A[k, k + 1] = -1 / h**2
    A = A.tocsc()
    ilu = spla.spilu(A)
    M = spla.LinearOperator(A.shape, lambda r: ilu.solve(r))
    u, info = spla.gmres(A, b, M=M, rtol=1e-12, restart=30)
    if info != 0:
        raise RuntimeError(f"GMRES did not converge: {info}")
    return u.reshape(n, n)[10, 4] * 100


@starting_at([1.0, 0.5])
def nonlinear_diffusion(p):
    n = len(NODES)
    u = np.zeros(n)
    for _ in range(30):
        rows, cols, vals, load = [], [], [], np.zeros(n)
        for tri in TRIANGLES:
            x, y = NODES[tri].T
            bx, by = np.roll(y, -1) - np.roll(y, 1), np.roll(x, 1) - np.roll(x, -1)
            area = 0.5 * abs(bx[0] * by[1] - bx[1] * by[0])
            ke = (p[0] + p[1] * u[tri].mean() ** 2) * (np.outer(bx, bx) + np.outer(by, by)) / (4 * area)
            load[tri] += 10 * area / 3
            for a in range(3):
                for c in range(3):
                    rows.append(tri[a])
                    cols.append(tri[c])
                    vals.append(ke[a, c])
        K = csr_matrix((vals, (rows, cols)), shape=(n, n))
        for node in BOUNDARY:
            K.data[K.indptr[node] : K.indptr[node + 1]] = 0.0
            K[node, node] = 1.0
            load[node] = 0.0
        new = spla.spsolve(K, load)
        change, u = np.linalg.norm(new - u), new
        if change < 1e-12:
            break
    return u.max()


@starting_at(np.zeros(100))
def darcy_mixed(log_k):
    n = 10
    d = sp.diags_array([-np.ones(n), np.ones(n)], offsets=[0, 1], shape=(n, n + 1))
    div = sp.hstack([sp.kron(d, sp.eye_array(n)), sp.kron(sp.eye_array(n), d)], format="csr")
    average = abs(div).T / 2
    resistance = sp.diags_array(average @ np.exp(-log_k))
    system = sp.block_array([[resistance, -div.T], [-div, None]], format="csc")
    q = np.zeros(n * n)
    q[11], q[-12] = 1, -1
    solution = spla.splu(system).solve(np.concatenate([np.zeros(div.shape[1]), -q]))
    schur = div @ spla.inv(resistance.tocsc()) @ div.T
    pressure, _ = spla.cg(schur, q, rtol=1e-12)
    return solution[-n * n :] @ q + np.sum(pressure**2)


class Network:
    def __init__(self, n):
        self.n = n
        self.Y = sp.csr_matrix((n, n), dtype=complex)

    def add_branch(self, i, j, z):
        y = 1 / z
        self.Y += sp.coo_matrix(([y, -y, -y, y], ([i, i, j, j], [i, j, i, j])), shape=(self.n, self.n))

    def voltages(self, injections):
        Y = self.Y.tolil()
        rhs = injections - Y[:, 0].toarray().ravel() * 1.0
        Y[0, :] = 0
        Y[:, 0] = 0
        Y[0, 0] = 1
        rhs[0] = 1.0
        return spla.spsolve(Y.tocsr(), rhs)


@starting_at(np.full(len(BARS), 0.1))
def power_network(reactance):
    network = Network(16)
    for (i, j), x in zip(BARS, reactance, strict=True):
        network.add_branch(i, j, 0.02 + 1j * x)
    v = network.voltages(np.full(16, -0.1 + 0.03j))
    return np.sum((np.abs(v) - 1) ** 2) + np.real(np.vdot(v, network.Y @ v))
