/* Attention by the steps of attention.c, streamed and packed, on the floats of stdin. */
#include <stdio.h>

enum { ROWS = 7, KEYS = 75, DEPTH = 37, WIDTH = 83, PITCH = 112 };

const ss_bounds ss_exp_bounds = {-176, 89};
void ss_barrier(const ss_thread *t) { (void)t; }

static struct { float q[ROWS * DEPTH], k[KEYS * DEPTH], v[KEYS * WIDTH], bias[ROWS][KEYS]; } in;
static float scores[ROWS * PITCH], sums[ROWS * PITCH], keys[PITCH * DEPTH], values[PITCH * KEYS];

static void attend(int streams) {
    ss_attention a = {KEYS, DEPTH, WIDTH, in.q, scores, sums, PITCH, PITCH, keys, values, ROWS, {0, KEYS}, {0}, {0}};
    const ss_key_rows k = {in.k, DEPTH, 0, KEYS}, v = {in.v, WIDTH, 0, KEYS};
    if (streams) {
        ss_score_streamed(&a, k);
    } else {
        ss_pack_keys(&a, k), ss_pack_values(&a, v);
        a.seen = (ss_range){KEYS, 0};
        for (int i = 0; i < ROWS; i++) ss_include_visible(&a, memcpy(scores, in.bias[i], 4 * KEYS));
        fprintf(stderr, "keys %d to %d", (int)a.seen.first, (int)a.seen.end);
        ss_score_packed(&a);
    }
    for (int i = 0; i < ROWS; i++) {
        for (int64_t j = a.seen.first; j < a.seen.end; j++) scores[i * PITCH + j] += in.bias[i][j];
        ss_exponentiate(&a, i);
    }
    if (streams) ss_clear_sums(&a), ss_weigh_streamed(&a, v);
    else ss_weigh_packed(&a);
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < WIDTH; j++) fwrite(&(float){sums[i * PITCH + j] / a.totals[i]}, 4, 1, stdout);
}

int main(void) {
    if (fread(&in, sizeof in, 1, stdin) != 1) return 1;
    attend(1), attend(0);
    return 0;
}
