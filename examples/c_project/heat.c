#include "heat.h"

#define STEP(from, i, j) (0.2 * (from[i][j] + from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]))

void diffuse(int steps, int n, double u[n][n], double v[n][n]) {
#pragma scop
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                v[i][j] = STEP(u, i, j);
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                u[i][j] = STEP(v, i, j);
    }
#pragma endscop
}
