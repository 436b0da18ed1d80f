/* What the launchers of compiled regions share. It goes into a file that is already preprocessed, so it has no
   directives, and polyc removes these comments. */

typedef unsigned long long polyc_address;

union polyc_slot {
    polyc_address address;
    long long integer;
    double real;
    float single;
};

/* The memory that a region touches in one array: `length` bytes from `start`, of which only the first `width` in
   every `pitch` count. */
struct polyc_span {
    polyc_address start, length, pitch, width;
    int flags;
};

enum { polyc_written = 1, polyc_scalar = 2, polyc_unbounded = 4 };

extern int polyc_run(int (*)(void *, void *), void *, int, void *, long long);
extern int polyc_threads(void);
extern int polyc_cpu_has(unsigned long long) __attribute__((__const__));
extern void polyc_trace(const char *, const char *);
extern void polyc_give_up(const char *);

static __inline__ void polyc_note(struct polyc_span *span, polyc_address start, polyc_address length,
                                  polyc_address pitch, polyc_address width, int flags) {
    span->start = start;
    span->length = length;
    span->pitch = pitch;
    span->width = width;
    span->flags = flags;
}

/* Takes the start, length, pitch and width of two spans. Its definition is generated. */
static int polyc_apart(long long, long long, long long, long long, long long, long long, long long, long long);

static __inline__ int polyc_conflict(const struct polyc_span *a, const struct polyc_span *b) {
    int flags = a->flags | b->flags;
    if (!(flags & polyc_written) || ((flags & polyc_unbounded) && !(flags & polyc_scalar)))
        return 0;
    return !polyc_apart(a->start, a->length, a->pitch, a->width, b->start, b->length, b->pitch, b->width);
}

static __inline__ int polyc_any_conflict(const struct polyc_span *spans, int count) {
    int first, second;
    for (first = 0; first < count; first++)
        for (second = 0; second < first; second++)
            if (polyc_conflict(&spans[first], &spans[second]))
                return 1;
    return 0;
}

static __inline__ polyc_address polyc_entry(polyc_address table, long long index) {
    polyc_address entry;
    __builtin_memcpy(&entry, (const char *)table + index * 8, 8);
    return entry;
}

/* The row at the least subscripts, but for a step along the axis `moved`. */
static __inline__ polyc_address polyc_corner(polyc_address table, int depth, const long long *lows, int moved) {
    int axis;
    for (axis = 0; axis < depth; axis++)
        table = polyc_entry(table, lows[axis] + (axis == moved));
    return table;
}

static __inline__ int polyc_rows_at(polyc_address table, polyc_address origin, int depth, const long long *lows,
                                    const long long *highs, const long long *steps, long long size) {
    long long index;
    if (depth == 0)
        return table == origin;
    for (index = *lows; index < *highs; index++)
        if (!polyc_rows_at(polyc_entry(table, index), origin + index * *steps * size, depth - 1, lows + 1, highs + 1,
                           steps + 1, size))
            return 0;
    return 1;
}

/* Are the rows behind `depth` levels of pointers evenly spaced? If so, `*table` becomes the address that the row at
   all zeros would have, and `steps` the strides in elements. */
static __inline__ int polyc_regular_rows(polyc_address *table, int depth, const long long *lows,
                                         const long long *highs, long long *steps, long long size) {
    polyc_address corner, origin;
    int axis;
    if (*highs <= *lows)
        return 0;
    origin = corner = polyc_corner(*table, depth, lows, -1);
    for (axis = 0; axis < depth; axis++) {
        int has_step = highs[axis] - lows[axis] > 1;
        steps[axis] = has_step ? (long long)(polyc_corner(*table, depth, lows, axis) - corner) / size : 0;
        origin -= lows[axis] * steps[axis] * size;
    }
    if (!polyc_rows_at(*table, origin, depth, lows, highs, steps, size))
        return 0;
    *table = origin;
    return 1;
}

/* The touched part of a row that lies anywhere, and the place of its copy. */
struct polyc_row {
    struct polyc_span span;
    polyc_address copy;
};

/* Makes a list of `count` rows, and after it a block of `bytes` that starts a cache line. Returns the block. */
static __inline__ polyc_address polyc_allocate_rows(struct polyc_row **rows, long long count, long long bytes) {
    *rows = (struct polyc_row *)__builtin_malloc(count * sizeof **rows + 64 + bytes);
    return ((polyc_address)*rows + count * sizeof **rows + 63) / 64 * 64;
}

static __inline__ void polyc_note_row(struct polyc_row *row, polyc_address start, polyc_address length,
                                      int is_written, polyc_address copy) {
    polyc_note(&row->span, start, length, 0, length, is_written ? polyc_written : 0);
    row->copy = copy;
}

/* Shell sort, by address. */
static __inline__ void polyc_sort_rows(struct polyc_row *rows, long long count) {
    long long gap = count, next, at;
    while (gap > 1) {
        gap = gap / 3 + 1;
        for (next = gap; next < count; next++) {
            struct polyc_row row = rows[next];
            for (at = next; at >= gap && rows[at - gap].span.start > row.span.start; at -= gap)
                rows[at] = rows[at - gap];
            rows[at] = row;
        }
    }
}

/* Does a row meet another, or one of the spans, where either is written? The rows are sorted. */
static __inline__ int polyc_rows_conflict(const struct polyc_row *rows, long long count,
                                          const struct polyc_span *spans, int span_count) {
    polyc_address end_of_any = 0, end_of_written = 0;
    long long index;
    int other;
    for (index = 0; index < count; index++) {
        const struct polyc_span *row = &rows[index].span;
        polyc_address end = row->start + row->length;
        if (row->start < (row->flags & polyc_written ? end_of_any : end_of_written))
            return 1;
        if (end > end_of_any)
            end_of_any = end;
        if (row->flags & polyc_written)
            end_of_written = end;
        for (other = 0; other < span_count; other++)
            if (polyc_conflict(row, &spans[other]))
                return 1;
    }
    return 0;
}

/* If the rows conflict, this frees them and returns 0. */
static __inline__ int polyc_copy_in(struct polyc_row *rows, long long count, const struct polyc_span *spans,
                                    int span_count) {
    long long index;
    polyc_sort_rows(rows, count);
    if (polyc_rows_conflict(rows, count, spans, span_count)) {
        __builtin_free(rows);
        return 0;
    }
    for (index = 0; index < count; index++)
        __builtin_memcpy((void *)rows[index].copy, (const void *)rows[index].span.start, rows[index].span.length);
    return 1;
}

/* A row that has not changed is not written, since it may be read-only. Frees the rows. */
static __inline__ void polyc_copy_out(struct polyc_row *rows, long long count) {
    long long index;
    for (index = 0; index < count; index++) {
        const struct polyc_span *row = &rows[index].span;
        const void *copy = (const void *)rows[index].copy;
        if ((row->flags & polyc_written) && __builtin_memcmp((const void *)row->start, copy, row->length))
            __builtin_memcpy((void *)row->start, copy, row->length);
    }
    __builtin_free(rows);
}

/* A limit of 0 is no limit. */
static __inline__ void polyc_launch(int (*kernel)(void *, void *), void *slots, int limit, const char *place) {
    int threads = limit == 1 ? 1 : polyc_threads();
    if (polyc_run(kernel, slots, limit && limit < threads ? limit : threads, 0, 0))
        polyc_give_up(place);
    polyc_trace(place, "kernel");
}

/* A kernel that needs no threads and no scratch memory reads only the flag for interrupts in its context. */
static __inline__ void polyc_call(int (*kernel)(void *, void *), void *slots, const char *place) {
    int flag = 0, *context = &flag;
    if (kernel(slots, &context))
        polyc_give_up(place);
    polyc_trace(place, "kernel");
}
