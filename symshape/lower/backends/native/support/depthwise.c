/* A depthwise convolution of one tile. Vectors run along the channels. */
SS_FUSED_MULTIPLY_ADDS

#define UNROLLED _Pragma("GCC unroll 16")
#define PIXELS 4 /* that share each load of weights */

typedef float in_register __attribute__((vector_size(4 * SS_LANES)));

/* `width` vectors of channels, from `channel` on, of a few pixels. */
SS_INLINE void pixel_tile(const int pixels, const int width, const uint64_t *runs, int64_t taps,
                          int64_t channel, const float *weights, int64_t step, float *c, int64_t pitch) {
    in_register sums[PIXELS][3];
    UNROLLED for (int i = 0; i < pixels; i++)
        UNROLLED for (int v = 0; v < width; v++) sums[i][v] = (in_register){0};
    weights += channel;
    _Pragma("GCC unroll 1") for (int64_t tap = 0; tap < taps; tap++, weights += step) {
        in_register weight[3];
        UNROLLED for (int v = 0; v < width; v++) weight[v] = ((const ss_vector *)weights)[v];
        UNROLLED for (int i = 0; i < pixels; i++) {
            const ss_vector *x = (const ss_vector *)(SS_RUN(float, runs[i * taps + tap]) + channel);
            UNROLLED for (int v = 0; v < width; v++) sums[i][v] += x[v] * weight[v];
        }
    }
    UNROLLED for (int i = 0; i < pixels; i++)
        UNROLLED for (int v = 0; v < width; v++)
            ((ss_vector *)(c + i * pitch + channel))[v] = sums[i][v];
}

/* A last vector that is not whole overlaps the one before it. */
SS_INLINE void pixel_strip(const int pixels, const uint64_t *runs, int64_t taps, int64_t channels,
                           const float *weights, int64_t step, float *c, int64_t pitch) {
    int64_t at = 0;
    for (; channels - at >= 3 * SS_LANES && channels - at != 4 * SS_LANES; at += 3 * SS_LANES)
        pixel_tile(pixels, 3, runs, taps, at, weights, step, c, pitch);
    for (; channels - at >= 2 * SS_LANES; at += 2 * SS_LANES)
        pixel_tile(pixels, 2, runs, taps, at, weights, step, c, pitch);
    for (; at < channels; at += SS_LANES)
        pixel_tile(pixels, 1, runs, taps, ss_min(at, channels - SS_LANES), weights, step, c, pitch);
}

void ss_depthwise(int64_t rows, ss_left a, const float *weights, int64_t step, float *c,
                  int64_t pitch) {
    if (a.run < SS_LANES) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < a.run; j++) {
                float sum = 0;
                for (int64_t tap = 0; tap < a.taps; tap++)
                    sum += SS_RUN(float, a.rows[i * a.taps + tap])[j] * weights[tap * step + j];
                c[i * pitch + j] = sum;
            }
        return;
    }
    int64_t i = 0;
    for (; i + PIXELS <= rows; i += PIXELS)
        pixel_strip(PIXELS, a.rows + i * a.taps, a.taps, a.run, weights, step, c + i * pitch, pitch);
    for (; i < rows; i++)
        pixel_strip(1, a.rows + i * a.taps, a.taps, a.run, weights, step, c + i * pitch, pitch);
}
