/* A sine mode decays by a known factor in each step, and its covariance is known too, so both kernels can be checked. */
#include <math.h>
#include <stdio.h>

#include "covariance.h"
#include "heat.h"

enum { N = 501, STEPS = 100, MIDDLE = N / 2 };

static double u[N][N], v[N][N], C[N][N];

int main(void) {
    const double h = acos(-1.0) / (N - 1);
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            u[i][j] = v[i][j] = sin(i * h) * sin(j * h);

    diffuse(STEPS, N, u, v);
    int status = covariance(N, N, &u[0][0], &C[0][0]);
    if (status != POLYC_OK) {
        fprintf(stderr, "covariance failed with code %d\n", status);
        return 1;
    }

    double peak = pow(0.2 + 0.8 * cos(h), 2 * STEPS), mean = 1 / tan(h / 2) / N;
    double variance = peak * peak * ((N - 1) / 2.0 - N * mean * mean) / (N - 1);
    int agree = fabs(u[MIDDLE][MIDDLE] - peak) < 1e-12 && fabs(C[MIDDLE][MIDDLE] - variance) < 1e-12;
    printf("peak %.9f, variance %.9f: ", u[MIDDLE][MIDDLE], C[MIDDLE][MIDDLE]);
    puts(agree ? "both agree with the formulas" : "WRONG");
    return !agree;
}
