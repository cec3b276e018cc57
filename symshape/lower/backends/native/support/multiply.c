/* The matrix product of one tile, in registers. Tables address the left side, so a transpose or
   the windows of a convolution need no copy. */
#pragma STDC FP_CONTRACT ON
#pragma GCC optimize("fp-contract=fast")

#define ROWS 6                          /* of a register tile */
#define VECTORS (SS_PANEL / SS_LANES)   /* in one panel */
#define PANELS (SS_LANES == 16 ? 4 : 1) /* of a register tile */
#define DEPTH 768        /* of a block, whose rows and panels stay in the second-level cache */
#define LISTED_DEPTH 192 /* less, as each step may touch another line that the next rows share */
#define UNROLLED _Pragma("GCC unroll 16")

typedef float in_register __attribute__((vector_size(4 * SS_LANES)));

typedef struct {
    int64_t first, end; /* of the depth */
    ss_left a;
    ss_right b;
    float *c;
    int64_t pitch;
    int add;
    uintptr_t ahead, ahead_step; /* the panels that come next, fetched a little at each step */
} job;

/* Left alone, gcc interleaves the unrolled steps and copies sums between x86's few registers. */
#if defined(__FMA__)
#define ADD_PRODUCT(sum, x, y) __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y))
#else
#define ADD_PRODUCT(sum, x, y) ((sum) += (x) * (y))
#endif
#define OPAQUE(x) __asm__ volatile("" : "+r"(x)) /* keeps an address as base plus index */

SS_INLINE void step(const int rows, const int width, const int listed, in_register sums[ROWS][8],
                    const float *const a[ROWS], int64_t at, const float *b, int64_t panel) {
    in_register right[8];
    UNROLLED for (int v = 0; v < width; v++)
        right[v] = ((const ss_vector *)(b + v / VECTORS * panel))[v % VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        if (listed) OPAQUE(at);
        const in_register left = a[i][at] - (in_register){0};
        UNROLLED for (int v = 0; v < width; v++) ADD_PRODUCT(sums[i][v], left, right[v]);
    }
}

SS_INLINE void tile(const int rows, const int panels, const int listed, const job *j) {
    const int width = panels * VECTORS;
    const float *a[ROWS], *b = j->b.data;
    in_register sums[ROWS][8];
    UNROLLED for (int i = 0; i < rows; i++) {
        a[i] = j->a.data + j->a.rows[i];
        OPAQUE(a[i]);
        UNROLLED for (int v = 0; v < width; v++) sums[i][v] = (in_register){0};
    }
    const int64_t b_step = j->b.step, panel = j->b.panel, ahead_step = j->ahead_step;
    const int64_t *const depths = j->a.depths;
    uintptr_t ahead = j->ahead;
    int64_t k = j->first;
    for (const int64_t end = j->end - 3; k < end; k += 4, ahead += ahead_step) {
        UNROLLED for (int p = 0; p < panels; p++)
            __builtin_prefetch((const void *)(ahead + 4 * p * panel), 0, 2);
        UNROLLED for (int u = 0; u < 4; u++, b += b_step)
            step(rows, width, listed, sums, a, listed ? depths[k + u] : k + u, b, panel);
    }
    _Pragma("GCC unroll 1") for (; k < j->end; k++, b += b_step)
        step(rows, width, listed, sums, a, listed ? depths[k] : k, b, panel);
    float *const c = j->c;
    const int64_t pitch = j->pitch;
    if (j->add)
        UNROLLED for (int i = 0; i < rows; i++)
            UNROLLED for (int v = 0; v < width; v++) sums[i][v] += ((ss_vector *)(c + i * pitch))[v];
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int v = 0; v < width; v++) ((ss_vector *)(c + i * pitch))[v] = sums[i][v];
}

#define TILE(rows, panels)                                                                   \
    static void plain_##rows##_##panels(const job *j) { tile(rows, panels, 0, j); }          \
    static void listed_##rows##_##panels(const job *j) { tile(rows, panels, 1, j); }
#define FEW(each, panels) each(1, panels) each(2, panels) each(3, panels)
#define ALL(each, panels) FEW(each, panels) each(4, panels) each(5, panels) each(6, panels)
#if SS_LANES == 16
#define TILES(each) ALL(each, 1) ALL(each, 2) ALL(each, 4)
#else /* a few rows leave registers for a second panel */
#define TILES(each) ALL(each, 1) FEW(each, 2)
#endif
TILES(TILE)
#define ENTRY(rows, panels) [rows][panels] = {plain_##rows##_##panels, listed_##rows##_##panels},
static void (*const tiles[ROWS + 1][5][2])(const job *) = {TILES(ENTRY)};

void ss_multiply(int64_t rows, int64_t columns, int64_t depth, ss_left a, ss_right b,
                 float *c, int64_t pitch, int add) {
    const int64_t panels = ss_ceildiv(columns, SS_PANEL), strips = ss_ceildiv(rows, ROWS);
    const int64_t height = rows / strips, taller = rows % strips; /* even strips: 16 is 6, 5, 5 */
    const int widest = PANELS == 1 && rows <= 3 ? 2 : PANELS;
    const int64_t blocks = ss_max(ss_ceildiv(depth, a.depths ? LISTED_DEPTH : DEPTH), 1);
    const int64_t block = (ss_ceildiv(depth, blocks) + 3) & -4;
    job j = {.a = a, .b = b, .pitch = pitch, .ahead_step = ss_ceildiv(16 * b.step, strips)};
    int64_t k = 0;
    do {
        j.first = k, j.end = ss_min(k + block, depth), j.add = add || k > 0;
        for (int64_t p = 0, width; p < panels; p += width) {
            for (width = widest; width > panels - p;) width /= 2;
            j.b.data = b.data + k * b.step + p * b.panel;
            const int64_t next = p + width < panels ? k * b.step + (p + width) * b.panel
                                 : k + block < depth ? (k + block) * b.step : panels * b.panel;
            j.ahead = (uintptr_t)b.data + 4 * next;
            for (int64_t strip = 0, i = 0; strip < strips; strip++) {
                const int64_t count = height + (strip < taller);
                j.a.rows = a.rows + i, j.c = c + i * pitch + p * SS_PANEL;
                tiles[count][width][a.depths != 0](&j);
                i += count, j.ahead += (j.end - k) / 4 * j.ahead_step;
            }
        }
    } while ((k += block) < depth);
}

#define TILES_FOR_A_THREAD 8
/* Tiles of one size, as large as allowed while each thread gets enough of them to even out the
   load. `most_columns` is 0 where a tile must hold whole rows. */
ss_tiling ss_tile(const ss_thread *t, int64_t batches, int64_t rows, int64_t columns,
                  int64_t most_rows, int64_t most_columns) {
    const int64_t wanted = t->count == 1 ? 1 : TILES_FOR_A_THREAD * t->count;
    const int64_t narrowest = ss_max(PANELS, 2) * SS_PANEL;
    rows = ss_max(rows, 1), columns = ss_max(columns, 1);
    int64_t down = ss_ceildiv(rows, most_rows), width = columns;
    if (most_columns) {
        const int64_t across = ss_max(ss_ceildiv(columns, most_columns), ss_ceildiv(wanted, batches * down));
        width = ss_ceildiv(ss_ceildiv(columns, across), narrowest) * narrowest;
    }
    const int64_t across = ss_ceildiv(columns, width);
    const int64_t enough = ss_min(ss_ceildiv(wanted, batches * across), rows / (3 * ROWS));
    down = ss_max(ss_max(down, enough), ss_ceildiv(t->count, batches * across));
    const int64_t height = ss_ceildiv(ss_ceildiv(rows, down), ROWS) * ROWS;
    return (ss_tiling){height, width, ss_ceildiv(rows, height), across};
}

void ss_transpose(float *to, int64_t to_pitch, const float *from, int64_t from_pitch,
                  int64_t rows, int64_t columns) {
    typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
    const int64_t whole_rows = rows & -4, whole_columns = columns & -4;
    for (int64_t i = 0; i < whole_rows; i += 4)
        for (int64_t j = 0; j < whole_columns; j += 4) {
            quad in[4], pairs[4];
            UNROLLED for (int k = 0; k < 4; k++) in[k] = *(const quad *)(from + (i + k) * from_pitch + j);
            UNROLLED for (int k = 0; k < 4; k++) {
                const quad a = in[k / 2], b = in[k / 2 + 2];
                pairs[k] = k % 2 ? (quad){a[2], b[2], a[3], b[3]} : (quad){a[0], b[0], a[1], b[1]};
            }
            UNROLLED for (int k = 0; k < 4; k++) {
                const quad a = pairs[k / 2], b = pairs[k / 2 + 2];
                *(quad *)(to + (j + k) * to_pitch + i) =
                    k % 2 ? (quad){a[2], b[2], a[3], b[3]} : (quad){a[0], b[0], a[1], b[1]};
            }
        }
    for (int64_t i = whole_columns < columns ? 0 : whole_rows; i < rows; i++)
        for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; j++)
            to[j * to_pitch + i] = from[i * from_pitch + j];
}

/* Zeros in the rest of the last panel. What was there could be subnormal, and so slow. */
void ss_clear_edge(float *matrix, int64_t pitch, int64_t rows, int64_t columns) {
    if (columns % SS_PANEL)
        for (int64_t i = 0; i < rows; i++)
            memset(matrix + i * pitch + (columns & -SS_PANEL), 0, 4 * SS_PANEL);
}
