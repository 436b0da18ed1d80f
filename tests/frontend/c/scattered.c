/* Rows that are allocated one by one, with uneven gaps. After each pragma stands what each call runs: K for the
   kernel, and C for the original code. */
#include <stdio.h>
#include <stdlib.h>

static int **matrix(int n, int is_triangle) {
    int **rows = malloc(n * sizeof *rows);
    for (int k = 0; k < n; k++) {
        int i = k * 11 % n, length = is_triangle ? i + 1 : n;
        rows[i] = malloc((length + k % 3 * 8) * sizeof **rows);
        for (int j = 0; j < length; j++)
            rows[i][j] = (i * 5 + j * 3) % 7;
    }
    return rows;
}

static void show(int n, int is_triangle, int **rows) {
    unsigned long sum = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < (is_triangle ? i + 1 : n); j++)
            sum = sum * 31 + rows[i][j];
    printf("%lu\n", sum);
}

void product(int n, int **c, int **a, int **b) {
#pragma scop /* KKKCCCC */
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            for (int k = 0; k < n; k++)
                c[i][j] ^= a[i][k] & b[k][j];
#pragma endscop
}

void triangle(int n, int **c, double *x) {
#pragma scop /* KC */
    for (int i = 2; i < n; i++)
        for (int j = 1; j <= i; j++)
            for (int k = 0; k < n; k++)
                c[i][j] += (c[i - 1][j - 1] & 3) + (x[k] > 1);
#pragma endscop
}

void around_ghost_cells(int n, int **c) {
#pragma scop /* K */
    for (int t = 0; t < 50; t++)
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                c[i][j] = (c[i - 1][j] + c[i][j - 1] + c[i][j] + t) % 100;
#pragma endscop
}

void where_rows_exist(int n, int **c, int *exists) {
#pragma scop /* C */
    for (int t = 0; t < 50; t++)
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                if (exists[i])
                    c[i][j] += t;
#pragma endscop
}

void through_a_table(int n, int **c, int *x, int *at) {
#pragma scop /* C */
    for (int t = 0; t < 50; t++)
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                c[i][j] ^= x[at[j]] + t;
#pragma endscop
}

int main(int argc, char **argv) {
    int n = 100 + argc, **a = matrix(n, 0), **b = matrix(n, 0), **c = matrix(n, 0), **low = matrix(n, 1);
    int **even = malloc(n * sizeof *even), *block = calloc(n * n, sizeof *block), *exists = calloc(n, sizeof *exists);
    double *x = calloc(n, sizeof *x);
    for (int i = 0; i < n; i++)
        even[i] = block + i * n, x[i] = i % 3, exists[i] = i != 9;

    product(n, c, a, b), show(n, 0, c);
    product(n, c, a, a), show(n, 0, c);
    product(n, even, a, c), show(n, 0, even);
    product(argc + 4, c, a, b), show(n, 0, c);
    product(n, c, c, b), show(n, 0, c);
    a[50] = even[3];
    product(n, even, a, b), show(n, 0, even);
    c[70] = c[20];
    product(n, c, b, b), show(n, 0, c);

    triangle(n, low, x), show(n, 1, low);
    low[40] = low[90] + 7;
    triangle(n, low, x), show(n, 1, low);

    for (int i = 0; i < n; i++)
        b[i]++;
    around_ghost_cells(n - 1, b + 1), show(n - 1, 0, b);

    through_a_table(n, a, a[4], exists), show(n, 0, a);

    a[9] = NULL;
    where_rows_exist(n, a, exists), show(9, 0, a);
}
