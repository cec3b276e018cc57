/* Scalar functions. None branches, so that the loops that call them vectorise. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#define SS_INLINE static inline __attribute__((always_inline, unused))

$index_functions
#if defined(__FMA__) || defined(__aarch64__)
#define ss_fma fmaf
#else
#define ss_fma(a, b, c) ((a) * (b) + (c))
#endif

SS_INLINE int32_t ss_bits(float x) { int32_t bits; memcpy(&bits, &x, 4); return bits; }
SS_INLINE float ss_float(int32_t bits) { float x; memcpy(&x, &bits, 4); return x; }
SS_INLINE float ss_power_of_two(int32_t n) { return ss_float((int32_t)((uint32_t)(n + 127) << 23)); }
/* A choice made with bits. Given `?:`, a compiler may copy the code that follows into each arm. */
SS_INLINE float ss_pick(int condition, float yes, float no) {
    return ss_float((ss_bits(yes) & -condition) | (ss_bits(no) & ~-condition));
}

/* Integers in the order of the floats, with NaN above (or below) them all. A compiler vectorises
   their maximum, which it may not do for floats. */
SS_INLINE int32_t ss_reflect(int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); }
SS_INLINE int32_t ss_rank(float x, int32_t nan) {
    const int32_t unordered = -(x != x);
    return (nan & unordered) | (ss_reflect(ss_bits(x)) & ~unordered);
}
SS_INLINE float ss_ranked(int32_t rank) { return ss_float(ss_reflect(rank)); }

#define ss_exp exp
#define ss_log log
#define ss_tanh tanh
#define ss_erf erf
#define SS_LN2_HIGH 0.693145752f /* 16 bits, so that its product with an exponent is exact */
#define SS_LN2_LOW 1.42860677e-6f

SS_INLINE float ss_expf(float x) {
    const float rounder = 0x1.8p23f;
    const int vanishes = x < -104.0f; /* kept from underflowing, which is slow on some CPUs */
    x = ss_pick(vanishes, 0, ss_pick(x > 89.0f, 89.0f, x));
    const float shifted = ss_fma(x, 1.44269504f, rounder), n = shifted - rounder;
    const float r = ss_fma(n, -SS_LN2_LOW, ss_fma(n, -SS_LN2_HIGH, x));
    float p = ss_fma(1.381460208e-3f, r, 8.368715450e-3f);
    p = ss_fma(ss_fma(ss_fma(p, r, 4.166838790e-2f), r, 1.666652064e-1f), r, 4.999999345e-1f);
    /* Two factors reach the subnormals and infinity. */
    const int32_t k = ss_bits(shifted) - ss_bits(rounder), half = k >> 1;
    const float y = (ss_fma(r * r, p, r) + 1) * ss_power_of_two(half) * ss_power_of_two(k - half);
    return ss_pick(vanishes, 0, y);
}

SS_INLINE float ss_logf(float x) {
    const int subnormal = x < 0x1p-126f;
    const int32_t root_half = 0x3f3504f3;
    const int32_t offset = ss_bits(x * ss_pick(subnormal, 0x1p23f, 1)) - root_half;
    const float n = (float)((offset >> 23) - (23 & -subnormal));
    const float f = ss_float((offset & 0x7fffff) + root_half) - 1, s = f / (2 + f), z = s * s;
    const float series = z * ss_fma(ss_fma(ss_fma(2.f / 9, z, 2.f / 7), z, 2.f / 5), z, 2.f / 3);
    const float y = ss_fma(n, SS_LN2_HIGH, f + ss_fma(s, series - f, n * SS_LN2_LOW));
    return ss_pick(x < INFINITY, ss_pick(x > 0, y, ss_pick(x == 0, -INFINITY, NAN)), x);
}

/* An odd function that is `ratio * x` until it reaches 1, which it has by `end`. */
SS_INLINE float ss_saturate(float x, float ratio, float end) {
    const float y = fabsf(x) * ratio;
    return copysignf(ss_pick((fabsf(x) >= end) | (y > 1), 1, y), x);
}

SS_INLINE float ss_tanhf(float x) {
    const float z = x * x;
    float p = ss_fma(ss_fma(1.333687943e-8f, z, 2.059629865e-5f), z, 3.494812637e-3f);
    p = ss_fma(ss_fma(p, z, 1.338037295e-1f), z, 1);
    float q = ss_fma(ss_fma(7.769296466e-7f, z, 3.284365766e-4f), z, 2.587403286e-2f);
    q = ss_fma(ss_fma(q, z, 4.671368837e-1f), z, 1);
    return ss_saturate(x, p / q, 9.01f);
}

SS_INLINE float ss_erff(float x) {
    const float z = x * x;
    float p = ss_fma(ss_fma(2.050085660e-6f, z, 2.848835520e-4f), z, 3.765643646e-3f);
    p = ss_fma(ss_fma(ss_fma(p, z, 5.274880612e-2f), z, 1.904070579e-1f), z, 1.128379146f);
    float q = ss_fma(ss_fma(3.809174156e-5f, z, 1.162542408e-3f), z, 1.496926981e-2f);
    q = ss_fma(ss_fma(ss_fma(q, z, 1.141093605e-1f), z, 5.020766023e-1f), z, 1);
    return ss_saturate(x, p / q, 3.92f);
}
