/* Each kernel against plain loops, at sizes 0, 1, odd and large. With an argument, the large sizes are left out. */
#include <string.h>

#include "guarded.h"
#include "kernels.h"

static void check_matmul(int m, int k, int n) {
    double *a = random_doubles(m * k), *b = random_doubles(k * n), *c = random_doubles(m * n);
    REQUIRE(matmul(m, k, n, a, b, c) == POLYC_OK);
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            double sum = 0;
            for (int p = 0; p < k; p++)
                sum += a[i * k + p] * b[p * n + j];
            REQUIRE(close_to(c[i * n + j], sum));
        }
}

static void check_jacobi(int m, int n) {
    double *a = random_doubles(m * n), *b = random_doubles(m * n), *x = random_doubles(m * n), *y = random_doubles(m * n);
    memcpy(x, a, sizeof(double) * m * n), memcpy(y, b, sizeof(double) * m * n);
    REQUIRE(jacobi(m, n, 3, a, b) == POLYC_OK);
    for (int t = 0; t < 3; t++) {
        for (int i = 1; i < m - 1; i++)
            for (int k = i * n + 1; k < i * n + n - 1; k++)
                y[k] = 0.25 * (x[k - n] + x[k + n] + x[k - 1] + x[k + 1]);
        for (int i = 1; i < m - 1; i++)
            for (int k = i * n + 1; k < i * n + n - 1; k++)
                x[k] = y[k];
    }
    for (int k = 0; k < m * n; k++)
        REQUIRE(close_to(a[k], x[k]) && close_to(b[k], y[k]));
}

static void check_smooth(int n) {
    double *u = random_doubles(n + 2), *v = random_doubles(n), *doubled = random_doubles(n), sum = 1, expected = 0;
    REQUIRE(smooth(n, u, v, 3.0, &sum, doubled) == POLYC_OK);
    for (int i = 0; i < n; i++) {
        REQUIRE(close_to(v[i], 0.75 * u[i] + 1.5 * u[i + 1] + 0.75 * u[i + 2]) && doubled[i] == 2 * v[i]);
        expected += v[i];
    }
    REQUIRE(close_to(sum, expected));
}

/* The last column has no padding after it, and the padding of the others must stay as it is. */
static void check_axpy(int m, int n) {
    int ld = m + 3, count = m && n ? ld * (n - 1) + m : 0;
    double *x = random_doubles(m * n), *y = random_doubles(count), *before = random_doubles(count);
    memcpy(before, y, sizeof(double) * count);
    REQUIRE(axpy(m, n, ld, 0.5f, x, y) == POLYC_OK);
    for (int k = 0; k < count; k++)
        REQUIRE(close_to(y[k], before[k] + (k % ld < m ? 0.5 * x[k / ld * m + k % ld] : 0)));
}

int main(int argc, char **argv) {
    const int sizes[] = {0, 1, 2, 13, 301}, count = argc > 1 ? 4 : 5;
    (void)argv;
    for (at_start = 0; at_start < 2; at_start++)
        for (int i = 0; i < count; i++) {
            check_smooth(sizes[i] * sizes[i]);
            for (int j = 0; j < count; j++) {
                check_jacobi(sizes[i], sizes[j]);
                check_axpy(sizes[i], sizes[j]);
                for (int k = 0; k < count; k++)
                    check_matmul(sizes[i], sizes[j], sizes[k]);
            }
        }
    return 0;
}
