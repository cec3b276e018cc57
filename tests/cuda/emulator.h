/* What CUDA gives a kernel, for a host compiler. See emulator.cpp. */
#include <stdint.h>
#include <string.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static /* blocks run one after another */

struct Position { unsigned x, y; };
extern "C" {
extern Position threadIdx, blockIdx, gridDim;
void __syncthreads();
uint64_t exchange(unsigned mask, uint64_t bits, int offset);
}

/* Only the overloads that CUDA has. */
#define SHUFFLE(T)                                                  \
    inline T __shfl_xor_sync(unsigned mask, T x, int offset) {      \
        uint64_t bits = 0;                                          \
        memcpy(&bits, &x, sizeof x);                                \
        bits = exchange(mask, bits, offset);                        \
        memcpy(&x, &bits, sizeof x);                                \
        return x;                                                   \
    }
SHUFFLE(int32_t) SHUFFLE(uint32_t) SHUFFLE(int64_t) SHUFFLE(uint64_t) SHUFFLE(float) SHUFFLE(double)

/* Threads take turns only at barriers and shuffles, so all else is atomic. */
template <class T> T atomicAdd(T *to, T x) { const T old = *to; *to += x; return old; }
template <class T> T atomicCAS(T *to, T expected, T x) {
    const T old = *to;
    if (old == expected) *to = x;
    return old;
}

template <class T> uint16_t ss_narrow(T x) {
    const _Float16 half = x;
    uint16_t bits;
    memcpy(&bits, &half, 2);
    return bits;
}
inline float ss_widen(uint16_t bits) {
    _Float16 half;
    memcpy(&half, &bits, 2);
    return half;
}
