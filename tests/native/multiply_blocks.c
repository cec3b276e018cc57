/* Reads products from stdin and writes their results, for test_blocks_on_other_cpus.py. */
#include <stdio.h>
#include <stdlib.h>

static void *part(void) {
    int64_t bytes;
    if (!fread(&bytes, sizeof bytes, 1, stdin)) exit(0);
    void *data = aligned_alloc(64, (bytes + 64) & -64);
    if (fread(data, 1, bytes, stdin) != (size_t)bytes) exit(1);
    return data;
}

int main(void) {
    for (;;) {
        const struct { int64_t depth, block, bits, scales, zeros, rounds, rows, columns; } *n = part();
        const void *words = part(), *scales = part(), *zeros = part();
        const float *x = part();
        const ss_blocks b = {words, {scales, n->scales}, {zeros, n->zeros}, n->depth, n->block, n->bits, 0};
        const int64_t pitch = ss_ceildiv(n->columns, SS_PANEL) * SS_PANEL;
        void *rows = malloc(n->rows * 4 * ss_block_count(&b) * ss_block_padded(&b));
        float *c = malloc(n->rows * 4 * pitch);
        for (int64_t i = 0; i < n->rows; i++) (n->rounds ? ss_round_row : ss_pad_row)(&b, x + i * n->depth, rows, i);
        (n->rounds ? ss_multiply_rounded : ss_multiply_padded)(&b, rows, n->rows, 0, n->columns, c, pitch);
        for (int64_t i = 0; i < n->rows; i++) fwrite(c + i * pitch, 4, n->columns, stdout);
    }
}
