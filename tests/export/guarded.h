/* Arrays that end, or begin, at a page that cannot be touched. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), exit(1)))

static int at_start;

static void *guarded(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (bytes + page - 1) / page * page;
    char *base = (char *)mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(base != MAP_FAILED && (room == 0 || mprotect(base + page, room, PROT_READ | PROT_WRITE) == 0));
    return base + page + (at_start ? 0 : room - bytes);
}

static double *random_doubles(size_t count) {
    double *values = (double *)guarded(count * sizeof(double));
    for (size_t k = 0; k < count; k++)
        values[k] = rand() / (double)RAND_MAX - 0.5;
    return values;
}

static int close_to(double found, double expected) { return fabs(found - expected) <= 1e-11 * (1 + fabs(expected)); }
