/* Regions written in every style that polyc accepts. Each case prints what it computed, and the test compares that
   with the output of the C compiler alone. A region's pragma is followed by the code that must run for it, in order:
   K for the kernel and C for the original text. */
#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define N 13
#define M 9
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define AT(a, i, j) a[(i) * ld + (j)]

typedef double real;
typedef real row[M];
enum { SHORT = 3, LONGER };
struct matrix { int rows, columns; double *data; };
typedef struct { float mass; double x, v[2]; } particle;

double G[N][M], H[N][M], flat[4 * N * N], other[4 * N * N], total;
int counts[N], keys[4 * N];
/* Sizes that no compiler can know. */
static volatile int n_ = N, m_ = M, zero_ = 0;

static void reset(void) {
    unsigned state = 1;
#define FILL(array, type, value) \
    for (size_t k = 0; k < sizeof array / sizeof(type); k++) \
        state = state * 1664525u + 1013904223u, ((type *)array)[k] = (value)
    FILL(G, double, (state >> 8) / 8388608.0 - 1);
    FILL(H, double, (state >> 8) / 8388608.0 - 1);
    FILL(flat, double, (state >> 8) / 8388608.0 - 1);
    FILL(other, double, (state >> 8) / 8388608.0 - 1);
    FILL(keys, int, (state >> 8) % N);
    FILL(counts, int, (int)(state >> 8) % 41 - 20);
    total = 0.5;
}

static void show(const char *name) {
    uint64_t hash = 0;
#define MIX(array) for (size_t k = 0; k < sizeof array; k++) hash = hash * 1099511628211u + ((unsigned char *)&array)[k]
    MIX(G); MIX(H); MIX(flat); MIX(other); MIX(keys); MIX(counts); MIX(total);
    printf("%s %016llx\n", name, (unsigned long long)hash);
    reset();
}

/* Arrays */

void variable_length(int n, int m, real A[n][m], const real B[n][m]) {
    assert(n >= 0);
    int twice __attribute__((unused)) = ({ int t = n; t * 2; });
#pragma scop /* KKC */
    for (int i = 1; i < n; i++)
        for (int j = m - 1; j >= 0; j -= 2)
            A[i][j] += B[i - 1][j] * i / 3;
#pragma endscop
}

void linearized(int n, int m, int ld, double *a, const double *b) {
#pragma scop /* KKCK */
    for (int i = 1; i < n - 1; i++) {
        for (int j = 1; j < m - 1; j++)
            AT(a, i, j) = AT(b, i - 1, j) + AT(b, i + 1, j - 1) - b[ld * i + j + 1];
        a[i * ld + m - 1] = *(b + i * ld);
    }
#pragma endscop
}

void cube(int n, int m, double *a) {
#pragma scop /* K */
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < n; j++)
            for (int k = 0; k <= m; k++)
                a[(i * n + j) * (m + 2) + k] += a[(i * n + j) * (m + 2) + k + 1] * j;
#pragma endscop
}

void ghost_cells(int n, int radius, double *out, const double *centre, const double *weights) {
#pragma scop /* K */
    for (int i = 0; i < n; i++)
        for (int k = -radius; k <= radius; k++)
            out[i] += weights[k] * (centre[i - 1] + centre[i + 1]);
#pragma endscop
}

void rows_behind_pointers(int n, int m, double **a, double *const *b) {
#pragma scop /* KKCC */
    for (int i = 1; i < n; i++)
        for (int j = 0; j < m; j++)
            a[i][j] = a[i - 1][j] / 2 + b[i][j];
#pragma endscop
}

void pointers_to_rows(int n, row *a) {
#pragma scop /* KC */
    for (int i = 0; i < 2; i++) {
        real *here = a[i];
        const real *next = &a[i + 1][0];
        for (int j = 0; j < n; j++)
            here[j] -= *next++;
    }
#pragma endscop
}

void structures(struct matrix *a, particle *p, int n) {
#pragma scop /* KC */
    for (int i = 0; i < n; i++) {
        p[i].x += p[i].v[1] * p[i].mass;
        for (int j = 0; j < a->columns; j++)
            a->data[i * a->columns + j] *= p[i].x;
    }
#pragma endscop
}

void local_arrays(int n) {
    double scratch[N];
#pragma scop /* K */
    const double weights[][2] = {{0.5, 2}, {-1}};
    for (int i = 0; i < n; i++) {
        double line[n + 1];
        for (int j = 0; j <= i; j++)
            line[j] = scratch[j] = G[j][1] * weights[j % 2][i & 1];
        H[i][0] = line[i / 2] + scratch[i];
    }
#pragma endscop
}

void indirect(int n, const int *starts, const int *key, double *y, const double *x) {
#pragma scop /* KK */
    for (int i = 0; i < n; i++)
        for (int k = starts[i]; k < starts[i] + 2; k++)
            y[key[k]] += x[key[k + 1]];
#pragma endscop
}

void pointer_to_a_size(int *out) {
#pragma scop /* KC */
    for (int i = 0; i < counts[0] && i < 3; i++)
        keys[i] = out[0]--;
#pragma endscop
}

void pointer_to_a_scalar(double *a) {
#pragma scop /* KC */
    for (int i = 0; i < 3; i++)
        total += a[0];
#pragma endscop
}

/* Scalars */

void live_scalars(int n, int m) {
    int i = -1, j = -2, k = -3, count = 5;
    double sum = 1, last = 7;
#pragma scop /* KKK */
    for (i = 0; i < n; i += 2)
        for (j = m; j > i; j--) {
            last = G[i][j - 1];
            sum += last * last;
            for (k = j; k < 4; k++)
                flat[count++] = k;
        }
    const float mean = sum / (i + 1);
#pragma endscop
    printf("%d %d %d %d %a %a %a\n", i, j, k, count, sum, last, mean);
}

int I, J;
double temporary;

void global_counters(int n) {
#pragma scop /* K */
    for (I = 0; I < n; ++I)
        for (J = 0; J < M; J = J + 1) {
            temporary = G[I][J];
            G[I][J] = H[I][J], H[I][J] = temporary;
        }
#pragma endscop
    printf("%d %d %a\n", I, J, temporary);
}

void carried_between_runs(int n) {
    double carry = 1;
    int offset = 0;
    for (int round = 0; round < 2; round++) {
#pragma scop /* KK */
        for (int i = 0; i < n; i++)
            flat[offset++] = carry = carry / 2 + other[i];
#pragma endscop
    }
}

void several_regions(int n) {
    double scale;
    int i;
#pragma scop /* K */
    scale = sqrt(n + 1.0);
    for (i = 0; i < n; i++)
        flat[i] *= scale;
#pragma endscop
    if (n > 2) {
#pragma scop /* K */
        for (; i > 0; i--)
            other[i] = flat[i - 1] - scale;
#pragma endscop
    }
}

/* Arithmetic */

void integers(int n, unsigned seed) {
    signed char narrow[N];
    unsigned char bytes[N];
    bool flags[N];
#pragma scop /* K */
    for (int i = 0; i < n; i++) {
        int c = counts[i];
        narrow[i] = c * 37;
        bytes[i] = narrow[i] >> 1;
        flags[i] = c & 6;
        bytes[i] += 200;
        seed = seed * 2654435761u + (seed >> 13 ^ i);
        keys[i] = c / 7 + c % 5 + (i - 6) / 4 + (i - 6) % 4 + ((i - 6) >> 1) + ((i - 6) & 3) + ~i + !c + (-1 < 1u);
        keys[N + i] = narrow[i] + bytes[i] + flags[i] + 'a' + LONGER + 010 + sizeof(real) + (short)(i * 9000);
        flat[i] = seed % 1000 + (c < seed) + (double)(i - 6u) + (float)i / 3 + (int)(G[i][0] * 10) + (1L << 40);
        other[i] = (unsigned long)c / 3 + 0.1f * i + 0x1.8p1 + (i * 1000u - 3000) / 7 * (i < 0);
    }
#pragma endscop
    printf("%u %d\n", seed, narrow[1] + bytes[1] + flags[1]);
}

void unsigned_loops(size_t n, unsigned m, double *a) {
#pragma scop /* KKC */
    for (size_t i = n; i-- > 0;)
        for (unsigned j = 0; j + 1 < m; j++)
            a[i * m + j] += j > 0 && j - 1 < 3 ? a[i * m + j - 1] : 1;
    for (unsigned j = 1; j != m && j < 4; j++)
        a[j] = j - 2;
#pragma endscop
}

void wrapping_bound(unsigned n) {
#pragma scop /* KC */
    for (unsigned i = 0; i < n - 1 && i < 5; i++)
        flat[i] = i;
#pragma endscop
}

void extremes(int n) {
    double least = DBL_MAX, greatest = -INFINITY, kept = 0;
    int top = 0;
    flat[3] = NAN, flat[4] = -0.0;
#pragma scop /* K */
    for (int i = 0; i < n; i++) {
        if (flat[i] < least)
            least = flat[i];
        greatest = MAX(greatest, flat[i]);
        other[i] = flat[i] <= 0 ? flat[i] : 0;
        kept += isnan(flat[i]) ? 1 : fmax(fabs(flat[i]), floor(other[i + 1] * 4)) + abs(counts[i]) + pow(flat[i], 2);
        top = counts[i] >= top ? counts[i] : top;
    }
#pragma endscop
    printf("%a %a %a %d\n", least, greatest, kept, top);
}

/* Control */

static inline double clamp(double x, double low, double high) {
    if (x < low)
        return low;
    return x > high ? high : x;
}

static int first_above(const double *values, int n, double limit) {
    for (int i = 0; i < n; i++)
        if (values[i] > limit)
            return total += 1, i;
    return -1;
}

void calls(int n) {
#pragma scop /* K */
    for (int i = 0; i < n; i++) {
        H[i][0] = clamp(G[i][0], -0.25, G[i][1]);
        keys[i] = first_above(G[i], M, 0.6) + first_above(H[i], SHORT, 0);
    }
#pragma endscop
}

void jumps(int n, int step) {
    int i, j = 0, found = 0;
#pragma scop /* K */
    for (i = 0; i < n; i++) {
        if (counts[i] < -10)
            continue;
        if (counts[i] > 15 && found++ > 0)
            break;
        switch (keys[i] % 4) {
        case 0: flat[i] = 1; break;
        default: flat[i] += 2;
        case 2: flat[i] *= 3;
        }
    }
    while (j < n) {
        other[j] = j;
        j += 3;
    }
    do
        total *= 1.5;
    while (total < 20);
    for (int block = 0; block < n; block += step)
        for (short k = block; k < block + step && k < n; k++)
            H[k][2] = block;
#pragma endscop
    printf("%d %d %d\n", i, j, found);
}

static double clipped(double x) {
    if (x < 0.5) goto done;
    x = 0.5;
done:
    return x;
}

void gotos(int n) {
    int i, j, k = 0, at = -1, last = 5;
#pragma scop /* KK */
    for (i = 0; i < n; i++) {
        if (counts[i] > 9) goto large;
        if (counts[i] < -9) goto done;
        flat[i] = clipped(other[i]);
        if (keys[i] & 1) goto both;
        last = i;
    large:
        other[k] += 1;
    both:
    done:
        k += 2;
    }
    for (i = 0; i < n; i++) {
        switch (keys[i] % 3) {
        case 1: goto one;
        case 2: goto two;
        }
        counts[i]++;
    one:
        G[i][0] += 1;
        goto next;
    two:
        G[i][1] += 1;
    next:;
    }
    for (i = 0, j = -1; i < n; i++)
        for (j = 0; j < M; j++) {
            k++;
            if (H[i][j] > 0.95) {
                at = i * M + j;
                goto found;
            }
        }
    at = -2;
found:
    total = at;
#pragma endscop
    printf("%d %d %d %d\n", i, j, k, last);
}

void carried_scalars(int n) {
    int i, j = -1, k = 0, before = N - 1, twice = N - 2;
#pragma scop /* KK */
    j = -1, before = N - 1, twice = N - 2;
    for (i = 0; i < N; i++) {
        k = j + 1;
        flat[k] = other[before] - other[twice];
        j = k + 1, twice = before, before = i;
    }
    for (i = 0; i < n; i++) {
        G[i][0] = other[before];
        before = i;
    }
#pragma endscop
    printf("%d %d %d %d\n", j, k, before, twice);
}

int departures(int n, int limit) {
    int i, round, seen = 0, last = -1;
    double sum = 0;
    for (round = 0; round < 4; round++) {
#pragma scop /* KKKKKKKKK */
        for (i = 0; i < n; i++) {
            flat[i] += 1;
            sum += other[i];
            if (counts[i] + 2 * round > limit)
                return 100 * i + (int)(10 * sum);
            if (counts[i] < -1000)
                exit(3);
        }
        last = round;
        if (round == 0)
            continue;
        if (round == 1 && limit == 50)
            goto out;
        seen++;
        if (round == 2)
            break;
#pragma endscop
        last = 9;
    }
    seen += 10;
out:
    return -100 * seen - last;
}

int main(void) {
    int n = n_, m = m_, zero = zero_;
    double *rows[N], *reversed[N], *others[N];
    particle particles[N];
    struct matrix matrix = {n, m, flat};
    reset();
    variable_length(n, m, G, (const real(*)[m])H), show("variable length");
    variable_length(zero, m, G, (const real(*)[m])G), show("no rounds");
    variable_length(n, m, G, (const real(*)[m])G), show("the same array twice");
    linearized(n, m, m + 2, flat, other), show("linearized");
    linearized(n, m, 2 * m, flat, flat + m), show("two blocks of one matrix");
    linearized(n, m, m - 3, flat, other), show("rows that run into one another");
    linearized(2, m, zero, flat, flat), show("nothing touched");
    cube(n, m, flat), show("cube");
    ghost_cells(n, m / 4, flat, other + 1, G[1]), show("ghost cells");
    for (int i = 0; i < n; i++)
        rows[i] = flat + 2 * i * m, others[i] = rows[i] + m, reversed[i] = other + (n - i) * m;
    rows_behind_pointers(n, m, rows, others), show("interleaved rows");
    rows_behind_pointers(n, m, reversed, rows), show("descending rows");
    rows_behind_pointers(n, m + 1, reversed, rows), show("rows that meet");
    rows[5] = G[0];
    rows_behind_pointers(n, m, rows, others), show("scattered rows");
    pointers_to_rows(m, G), show("pointers to rows");
    pointers_to_rows(m + zero + 1, (row *)flat), show("past the end of a row");
    for (int i = 0; i < n; i++)
        particles[i] = (particle){i, G[i][0], {G[i][1], G[i][2]}};
    structures(&matrix, particles, n), total = particles[4].x, show("structures");
    structures(NULL, NULL, zero), show("no structure");
    local_arrays(n), show("local arrays");
    indirect(n, keys + 1, keys, flat, other), show("indirect");
    indirect(n, keys + 1, keys, flat, flat + 1), show("indirect and overlapping");
    counts[0] = 3, pointer_to_a_size(counts + 1), show("beside a bound");
    counts[0] = 3, pointer_to_a_size(counts), show("onto a bound");
    pointer_to_a_scalar(flat), show("beside a scalar");
    pointer_to_a_scalar(&total), show("onto a scalar");
    live_scalars(n, m), live_scalars(zero, m), live_scalars(n, zero), show("live scalars");
    global_counters(n), show("global counters");
    carried_between_runs(n), show("carried between runs");
    several_regions(n), show("several regions");
    integers(n, m), show("integers");
    unsigned_loops(n, m, flat), unsigned_loops(zero, m, flat), unsigned_loops(n, zero, flat), show("unsigned loops");
    wrapping_bound(n), wrapping_bound(zero), show("a bound that wraps");
    extremes(n), show("extremes");
    calls(n), show("calls");
    jumps(n, m / 2), show("jumps");
    gotos(n), gotos(zero), show("gotos");
    printf("%d ", departures(n, 10)), printf("%d ", departures(n, 50)), printf("%d ", departures(n, 99));
    printf("%d\n", departures(zero, 0)), show("departures");
    carried_scalars(n), carried_scalars(zero), show("carried scalars");
    return 0;
}
