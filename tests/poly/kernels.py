"""Small kernels that several test files schedule: the source, then the arguments for `Case`."""

MATMUL = (
    """
    def f(A, B, C):
        for i in range(A.shape[0]):
            for j in range(B.shape[1]):
                C[i, j] = 0.0
                for k in range(A.shape[1]):
                    C[i, j] += A[i, k] * B[k, j]
    """,
    (7, 5),
    (5, 11),
    (7, 11),
)

SEIDEL = (
    """
    def f(steps, A):
        for t in range(steps):
            for i in range(1, A.shape[0] - 1):
                for j in range(1, A.shape[1] - 1):
                    A[i, j] = (A[i - 1, j + 1] + A[i, j - 1] + A[i + 1, j] + A[i, j + 1]) / 4
    """,
    3,
    (8, 9),
)

JACOBI = (
    """
    def f(steps, A, B):
        for t in range(steps):
            for i in range(1, len(A) - 1):
                B[i] = (A[i - 1] + A[i] + A[i + 1]) / 3
            for i in range(1, len(A) - 1):
                A[i] = (B[i - 1] + B[i] + B[i + 1]) / 3
    """,
    6,
    (30,),
    (30,),
)

BLUR = (
    """
    def f(image, out):
        n, m = out.shape
        rows = np.empty((n + 2, m))
        for i in range(n + 2):
            for j in range(m):
                total = 0.0
                for k in range(3):
                    total += image[i, j + k]
                rows[i, j] = total / 3
        for y in range(n):
            for x in range(m):
                out[y, x] = rows[y, x] + rows[y + 1, x] + rows[y + 2, x]
    """,
    (12, 15),
    (10, 13),
)

WORKSPACE = (
    """
    def f(A, M, work):
        for r in range(A.shape[0]):
            for p in range(A.shape[1]):
                work[p] = A[r, p] * M[p]
            for q in range(A.shape[1]):
                A[r, q] = work[A.shape[1] - 1 - q]
    """,
    (6, 5),
    (5,),
    (5,),
)

TRIANGLE = (
    """
    def f(L, x):
        for i in range(len(x)):
            for j in range(i):
                x[i] -= L[i, j] * x[j]
            x[i] /= L[i, i]
    """,
    (9, 9),
    (9,),
)

# Programs with loops inside opaque statements.

SOLVER = (
    """
def f(A, B, total):
    sweeps = 0
    while sweeps < 3 and A[1, 1] < 100:
        for i in range(1, A.shape[0] - 1):
            for j in range(1, A.shape[1] - 1):
                B[i, j] = (A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1]) / 4
        for p in range(1, A.shape[0] - 1):
            for q in range(1, A.shape[1] - 1):
                A[p, q] = B[p, q] + A[p, q - 1] / 8
        sweeps += 1
    total[0] = sweeps
""",
    (7, 21),
    (7, 21),
    (1,),
)

RAGGED = (
    """
def f(lengths, X, Y):
    for i in range(X.shape[0]):
        for k in range(int(lengths[i] * 4)):
            for j in range(X.shape[1]):
                Y[i, j] += X[k, j] * lengths[k]
""",
    (7,),
    (7, 19),
    (7, 19),
)

EARLY_EXIT = (
    """
def f(x, y):
    for t in range(4):
        for i in range(x.shape[0]):
            s = x[i] * 0.5
            y[i] = s + s * y[i]
        if y[0] < 0.3 * t:
            break
        for i in range(1, x.shape[0]):
            s = y[i] + y[i - 1]
            x[i] = s * s / 8
""",
    (23,),
    (23,),
)

NESTED = (
    """
def f(A, w):
    for p in range(1, A.shape[0]):
        while w[p] < 3:
            for i in range(p):
                if A[p, i, 0] > 0.8:
                    for j in range(i, A.shape[2]):
                        A[p, i, j] = A[p, i, j] * w[p] / 4
                w[p] += A[p, i, 1] / 4
            w[p] += 1
""",
    (6, 6, 11),
    (6,),
)

WITH_CHILDREN = {"solver": SOLVER, "ragged": RAGGED, "early exit": EARLY_EXIT, "nested": NESTED}
