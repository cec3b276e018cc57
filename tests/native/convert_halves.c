/* Reads floats and then halves, each after its count. Writes the floats narrowed and the halves
   widened, one by one and then in bulk; then the floats' start times the halves' start. */
#include <stdio.h>
#include <stdlib.h>

static void *next(int64_t *count, size_t size) {
    if (fread(count, 8, 1, stdin) != 1) exit(1);
    void *elements = malloc(*count * size);
    if (fread(elements, size, *count, stdin) != (size_t)*count) exit(1);
    return elements;
}

int main(void) {
    int64_t n, m;
    const float *floats = next(&n, 4);
    const uint16_t *halves = next(&m, 2);
    uint16_t *narrow = malloc(2 * n);
    float *wide = malloc(4 * m), product[7][2 * SS_PANEL];
    for (int64_t k = 0; k < n; k++) narrow[k] = NARROW(floats[k]);
    fwrite(narrow, 2, n, stdout);
#ifdef IS_float16
    ss_narrow_run(narrow, floats, n);
#endif
    fwrite(narrow, 2, n, stdout);
    for (int64_t k = 0; k < m; k++) wide[k] = WIDEN(halves[k]);
    fwrite(wide, 4, m, stdout);
    for (int64_t k = 0; k < m; k += SS_LANES) *(ss_vector *)(wide + k) = LOAD(halves + k);
    fwrite(wide, 4, m, stdout);

    uint64_t rows[7];
    for (int i = 0; i < 7; i++) rows[i] = (uintptr_t)(floats + 9 * i);
    const ss_right right = {halves, SS_PANEL, 9 * SS_PANEL};
    PRODUCT(7, 2 * SS_PANEL, (ss_left){rows, 1, 9}, right, product, 2 * SS_PANEL, 0);
    fwrite(product, sizeof product, 1, stdout);
    return 0;
}
