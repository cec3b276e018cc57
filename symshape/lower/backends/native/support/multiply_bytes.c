/* The product of uint8 rows and int8 panels, in int32. It is exact on every CPU.

   A step is four elements of the depth. A packed panel has, for each step, the four weights of one
   column after those of another. Then it has each step's reach: see `sum_in_halves`. */
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
#endif

#define STEP_BYTES (4 * SS_PANEL)
#define BLOCK_ROWS 72 /* a block of the left side is copied, and stays in the first-level cache */
#define BLOCK_DEPTH 256
#define BLOCK_PITCH (BLOCK_DEPTH + 64) /* so that its rows do not compete for a cache set */

/* `dot` adds to each lane's sum the products of its four bytes. A register tile is at most
   TILE_ROWS by TILE_PANELS. Where `dot` takes signed rows, the copy of a row is less by ROW_BIAS. */
#if defined(__AVX512VNNI__)
#define DOT_LANES 16
#define TILE_ROWS 6
#define TILE_PANELS 4
#elif defined(__AVXVNNI__)
#define DOT_LANES 8
#define TILE_ROWS 6
#elif defined(__AVX2__)
#define DOT_LANES 8
#define TILE_ROWS 3
#define SUMS_IN_HALVES
#elif defined(__ARM_FEATURE_DOTPROD)
#define DOT_LANES 4
#define TILE_ROWS 6
#define ROW_BIAS 128
#else
#define DOT_LANES 4
#define TILE_ROWS 2
#endif
#ifndef TILE_PANELS
#define TILE_PANELS 1
#endif
#ifndef ROW_BIAS
#define ROW_BIAS 0
#endif
#define DOT_VECTORS (SS_PANEL / DOT_LANES) /* in one panel */

typedef int32_t words __attribute__((vector_size(4 * DOT_LANES)));
typedef int32_t stored_words __attribute__((vector_size(4 * DOT_LANES), aligned(1), may_alias));

SS_INLINE words dot(words sums, words row, words weights) {
#if defined(__AVX512VNNI__)
    return (words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)row, (__m512i)weights);
#elif defined(__AVXVNNI__)
    return (words)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)row, (__m256i)weights);
#elif defined(__ARM_FEATURE_DOTPROD)
    return (words)vdotq_s32((int32x4_t)sums, (int8x16_t)row, (int8x16_t)weights);
#else /* the even bytes and the odd ones, each widened to 16 bits where it lies */
    typedef int16_t halves __attribute__((vector_size(sizeof(words))));
    typedef uint16_t unsigned_halves __attribute__((vector_size(sizeof(words))));
    const halves a[2] = {(halves)row & 255, (halves)((unsigned_halves)row >> 8)};
    const halves b[2] = {(halves)((unsigned_halves)weights << 8) >> 8, (halves)weights >> 8};
    SS_EACH(k, 2) {
#if defined(__AVX2__)
        sums += (words)_mm256_madd_epi16((__m256i)a[k], (__m256i)b[k]);
#else /* one product of two bytes fits in 16 bits */
        typedef uint32_t unsigned_words __attribute__((vector_size(sizeof(words))));
        const words products = (words)(a[k] * b[k]);
        sums += ((words)((unsigned_words)products << 16) >> 16) + (products >> 16);
#endif
    }
    return sums;
#endif
}

SS_INLINE words in_every_lane(const uint8_t *step) {
    int32_t word;
    memcpy(&word, step, 4);
    return word + (words){0};
}

/* Rows of a block, times the same steps of some panels. */
typedef struct {
    const uint8_t *rows;
    const int8_t *weights, *reaches;
    int64_t count, steps, panel, pitch;
    int32_t *sums;
    int add;
} byte_job;

SS_INLINE void dot_tile(const int rows, const int width, const byte_job *j, int64_t first) {
    const uint8_t *a = j->rows + first * BLOCK_PITCH;
    const int8_t *b = j->weights;
    words sums[TILE_ROWS][4], weights[4], owed[4] = {{0}};
    SS_EACH(i, rows) SS_EACH(v, width) sums[i][v] = (words){0};
    for (int64_t left = j->steps; left > 0; left--, a += 4, b += STEP_BYTES) {
        SS_EACH(v, width)
            weights[v] = ((const stored_words *)(b + v / DOT_VECTORS * j->panel))[v % DOT_VECTORS];
        SS_EACH(i, rows) {
            const words row = in_every_lane(a + i * BLOCK_PITCH);
            SS_EACH(v, width) sums[i][v] = dot(sums[i][v], row, weights[v]);
        }
        if (ROW_BIAS) SS_EACH(v, width) owed[v] = dot(owed[v], 0x01010101 + (words){0}, weights[v]);
    }
    SS_EACH(i, rows) SS_EACH(v, width) {
        stored_words *c = (stored_words *)(j->sums + (first + i) * j->pitch) + v;
        if (j->add) sums[i][v] += *c;
        *c = sums[i][v] + ROW_BIAS * owed[v];
    }
}

SS_INLINE void dot_tiles(const int panels, const byte_job *j) {
    int64_t i = 0;
    for (; i + TILE_ROWS <= j->count; i += TILE_ROWS)
        dot_tile(TILE_ROWS, panels * DOT_VECTORS, j, i);
    for (; TILE_ROWS > 2 && i + 2 <= j->count; i += 2) dot_tile(2, panels * DOT_VECTORS, j, i);
    if (i < j->count) dot_tile(1, panels * DOT_VECTORS, j, i);
}

#ifdef SUMS_IN_HALVES
#define FARTHEST_REACH 5 /* steps whose weights fit in registers */
#define FEWEST_ROWS 5    /* that repay loading them */

/* `vpmaddubsw` adds two products in 16 bits, and saturates. A step's reach is how many steps from it
   on can be summed in those 16 bits whatever the rows hold, which the packer proves from the
   weights. The weights of so many steps stay in registers while every row passes. A step with a
   reach of 0 could saturate by itself, so it is widened. */
SS_INLINE void sum_in_halves(const int reach, const int add, const byte_job *j, int64_t step) {
    const stored_words *b = (const stored_words *)(j->weights + step * STEP_BYTES);
    const uint8_t *a = j->rows + 4 * step, *const end = a + j->count * BLOCK_PITCH;
    const int64_t pitch = j->pitch;
    words weights[FARTHEST_REACH][2];
    SS_EACH(k, reach + !reach) {
        __builtin_prefetch(b + 2 * k + j->panel / sizeof *b);
        SS_EACH(v, 2) weights[k][v] = b[2 * k + v];
    }
    _Pragma("GCC unroll 2") for (int32_t *c = j->sums; a != end; a += BLOCK_PITCH, c += pitch) {
        __m256i halves[2] = {{0}};
        SS_EACH(k, reach) {
            const __m256i row = (__m256i)in_every_lane(a + 4 * k);
            SS_EACH(v, 2) {
                const __m256i pairs = _mm256_maddubs_epi16(row, (__m256i)weights[k][v]);
                halves[v] = _mm256_add_epi16(halves[v], pairs);
                __asm__("" : "+x"(halves[v])); /* or gcc reorders the sum, and runs out of registers */
            }
        }
        SS_EACH(v, 2) {
            words before = {0};
            if (add) before = ((stored_words *)c)[v];
            const words widened = (words)_mm256_madd_epi16(halves[v], _mm256_set1_epi16(1));
            ((stored_words *)c)[v] =
                reach ? before + widened : dot(before, in_every_lane(a), weights[0][v]);
        }
    }
}

static void sum_by_reaches(const byte_job *j) {
    for (int64_t step = 0, reach; step < j->steps; step += ss_max(reach, 1)) {
        reach = ss_min(j->reaches[step], j->steps - step);
#define REACH(n)                                               \
    case n:                                                    \
        if (j->add || step) sum_in_halves(n, 1, j, step);      \
        else sum_in_halves(n, 0, j, step);                     \
        break;
        switch (reach) { REACH(0) REACH(1) REACH(2) REACH(3) REACH(4) REACH(5) }
    }
}
#endif

static void multiply_panel(const byte_job *j) {
#ifdef SUMS_IN_HALVES
    if (j->count >= FEWEST_ROWS && j->steps) return sum_by_reaches(j);
#endif
    dot_tiles(1, j);
}

/* Runs may be as short as a pixel's three colours, where a call of `memcpy` would take longest. */
SS_INLINE void copy_run(uint8_t *to, const uint8_t *from, int64_t length) {
#define BOTH_ENDS(n) memcpy(to, from, n), memcpy(to + length - n, from + length - n, n)
    if (length >= 16) {
        for (int64_t k = 0; k + 32 <= length; k += 32) {
            memcpy(to + k, from + k, 32);
            SS_SCALAR;
        }
        if (length & 16) memcpy(to + (length & -32), from + (length & -32), 16);
        if (length & 15) memcpy(to + length - 16, from + length - 16, 16);
    } else if (length >= 8) BOTH_ENDS(8);
    else if (length >= 4) BOTH_ENDS(4);
    else if (length >= 2) BOTH_ENDS(2);
    else *to = *from;
}

/* The depth from `first` on of some rows, with their runs joined. The last step is made whole. */
static void copy_block(uint8_t *block, ss_left a, int64_t rows, int64_t first, int64_t depth) {
    for (int64_t k = 0, length; k < depth; k += length) {
        const int64_t tap = (first + k) / a.run, skipped = (first + k) % a.run;
        length = ss_min(a.run - skipped, depth - k);
        for (int64_t i = 0; i < rows; i++)
            copy_run(block + i * BLOCK_PITCH + k,
                     SS_RUN(uint8_t, a.rows[i * a.taps + tap]) + skipped, length);
    }
    for (int64_t i = 0; i < rows && (ROW_BIAS || depth % 4); i++) {
        memset(block + i * BLOCK_PITCH + depth, 0, 4);
        for (int64_t k = 0; ROW_BIAS && k < depth; k++) block[i * BLOCK_PITCH + k] ^= ROW_BIAS;
    }
}

/* Packs part of a panel that is no constant. Nothing is proved of it, so its steps have no reach. */
static void pack_steps(int8_t *restrict to, const int8_t *restrict from, int64_t pitch, int64_t depth) {
    static const int8_t zeros[SS_PANEL];
    for (int64_t k = 0; k < depth; k += 4, to += STEP_BYTES) {
        const int8_t *rows[4];
        SS_EACH(u, 4) rows[u] = k + u < depth ? from + (k + u) * pitch : zeros;
        _Pragma("GCC unroll 1") for (int v = 0; v < SS_PANEL; v++)
            SS_EACH(u, 4) to[4 * v + u] = rows[u][v];
    }
}

void ss_multiply_bytes(int64_t rows, int64_t columns, ss_left a, ss_right b, void *c, int64_t pitch,
                       int add) {
    static const int8_t no_reaches[BLOCK_DEPTH / 4];
    _Alignas(64) uint8_t block[BLOCK_ROWS * BLOCK_PITCH];
    _Alignas(64) int8_t steps[BLOCK_DEPTH * SS_PANEL];
    const int64_t depth = a.taps * a.run, panels = ss_ceildiv(columns, SS_PANEL);
    const int64_t height = ss_ceildiv(rows, ss_max(ss_ceildiv(rows, BLOCK_ROWS), 1));
    const int packed = b.panel > SS_PANEL; /* else the panels lie side by side in a plain matrix */
    byte_job j = {.rows = block, .panel = b.panel, .pitch = pitch};
    for (int64_t i = 0; i < rows; i += height, a.rows += j.count * a.taps) {
        j.count = ss_min(height, rows - i);
        for (int64_t k = 0; k < ss_max(depth, 1); k += BLOCK_DEPTH) {
            const int64_t length = ss_min(BLOCK_DEPTH, depth - k);
            copy_block(block, a, j.count, k, length);
            j.steps = ss_ceildiv(length, 4), j.add = add || k > 0;
            for (int64_t p = 0, width; p < panels; p += width) {
                const int8_t *panel = (const int8_t *)b.data + p * b.panel;
                j.weights = packed ? panel + k * SS_PANEL : steps;
                j.reaches = packed ? panel + ss_ceildiv(depth, 4) * STEP_BYTES + k / 4 : no_reaches;
                if (!packed) pack_steps(steps, panel + k * b.step, b.step, length);
                j.sums = (int32_t *)c + i * pitch + p * SS_PANEL;
                width = packed && p + TILE_PANELS <= panels ? TILE_PANELS : 1;
                if (width > 1) dot_tiles(TILE_PANELS, &j);
                else multiply_panel(&j);
            }
        }
    }
}
