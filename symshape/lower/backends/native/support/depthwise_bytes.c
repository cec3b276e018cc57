/* A depthwise convolution of bytes, for one tile. Vectors run along the channels. */
#if defined(__SSE4_1__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

#if defined(__AVX2__)
#define CHANNELS 8 /* in a vector */
#else
#define CHANNELS 4
#endif
#define SHARING_PIXELS 4 /* that share each load of weights */

typedef int32_t channel_sums __attribute__((vector_size(4 * CHANNELS)));
typedef int32_t stored_sums __attribute__((vector_size(4 * CHANNELS), aligned(4), may_alias));

SS_INLINE channel_sums widened(const int16_t *weights) {
#if defined(__AVX2__)
    return (channel_sums)_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)weights));
#else
    typedef int16_t halves __attribute__((vector_size(2 * CHANNELS), aligned(2), may_alias));
    return __builtin_convertvector(*(const halves *)weights, channel_sums);
#endif
}

/* On x86 a product of halves is the quicker, and the high half of a widened byte is 0. */
SS_INLINE channel_sums weighted(const uint8_t *x, channel_sums weights) {
#if defined(__AVX2__)
    const __m256i bytes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)x));
    return (channel_sums)_mm256_madd_epi16(bytes, (__m256i)weights);
#else
    uint32_t bytes;
    memcpy(&bytes, x, 4);
#if defined(__SSE4_1__)
    return (channel_sums)_mm_madd_epi16(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(bytes)), (__m128i)weights);
#elif defined(__ARM_NEON)
    return (channel_sums)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes)))) * weights;
#else
    return (channel_sums){x[0], x[1], x[2], x[3]} * weights;
#endif
#endif
}

SS_INLINE channel_sums add_weighted(channel_sums sums, const uint8_t *x, channel_sums weights) {
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
    const __m256i bytes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)x));
    return (channel_sums)_mm256_dpwssd_epi32((__m256i)sums, bytes, (__m256i)weights);
#else
    return sums + weighted(x, weights);
#endif
}

/* `width` vectors of channels, from `channel` on, of a few pixels. */
SS_INLINE void weigh_tile(const int pixels, const int width, ss_left a, int64_t channel,
                          const int16_t *weights, int64_t step, int32_t *c, int64_t pitch) {
    channel_sums sums[SHARING_PIXELS][2], weight[2];
    SS_EACH(i, pixels) SS_EACH(v, width) sums[i][v] = (channel_sums){0};
    _Pragma("GCC unroll 1") for (int64_t tap = 0; tap < a.taps; tap++, weights += step) {
        SS_EACH(v, width) weight[v] = widened(weights + channel + v * CHANNELS);
        SS_EACH(i, pixels) {
            const uint8_t *x = SS_RUN(uint8_t, a.rows[i * a.taps + tap]) + channel;
            SS_EACH(v, width) sums[i][v] = add_weighted(sums[i][v], x + v * CHANNELS, weight[v]);
        }
    }
    SS_EACH(i, pixels) SS_EACH(v, width)
        ((stored_sums *)(c + i * pitch + channel))[v] = sums[i][v];
}

/* A last vector that is not whole overlaps the one before it. */
SS_INLINE void weigh_pixels(const int pixels, ss_left a, const int16_t *weights, int64_t step,
                            int32_t *c, int64_t pitch) {
    int64_t at = 0;
    for (; at + 2 * CHANNELS <= a.run; at += 2 * CHANNELS)
        weigh_tile(pixels, 2, a, at, weights, step, c, pitch);
    for (; at < a.run; at += CHANNELS)
        weigh_tile(pixels, 1, a, ss_min(at, a.run - CHANNELS), weights, step, c, pitch);
}

void ss_depthwise_bytes(int64_t rows, ss_left a, const int16_t *weights, int64_t step, int32_t *c,
                        int64_t pitch) {
    for (int64_t pixels; rows > 0; rows -= pixels, a.rows += pixels * a.taps, c += pixels * pitch) {
        pixels = rows >= SHARING_PIXELS && a.run >= CHANNELS ? SHARING_PIXELS : 1;
        if (pixels > 1) weigh_pixels(SHARING_PIXELS, a, weights, step, c, pitch);
        else if (a.run >= CHANNELS) weigh_pixels(1, a, weights, step, c, pitch);
        else for (int64_t j = 0; j < a.run; j++) {
            c[j] = 0;
            for (int64_t tap = 0; tap < a.taps; tap++)
                c[j] += SS_RUN(uint8_t, a.rows[tap])[j] * weights[tap * step + j];
        }
    }
}
