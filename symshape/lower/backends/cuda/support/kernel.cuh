/* What kernels share: float16, packs, checked indices and teams. */
#ifdef __CUDACC__ /* a host that emulates a GPU brings its own */
SS_INLINE uint16_t ss_narrow(float x) { uint16_t h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
SS_INLINE uint16_t ss_narrow(double x) { uint16_t h; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(h) : "d"(x)); return h; }
SS_INLINE float ss_widen(uint16_t h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
#endif

/* float16 in memory. In a register it is a float. */
struct ss_half {
    uint16_t bits;
    ss_half() = default;
    SS_INLINE ss_half(float x) : bits(ss_narrow(x)) {}
    SS_INLINE operator float() const { return ss_widen(bits); }
};
template <class T> SS_INLINE float ss_round_to_half(T x) { return ss_widen(ss_narrow((float)x)); }
SS_INLINE float ss_round_to_half(double x) { return ss_widen(ss_narrow(x)); }

/* Neighbouring elements. One instruction moves them if they are all there, and aligned. */
template <class T> struct alignas(sizeof(T) < 4 ? SS_PACK * sizeof(T) : 16) ss_pack { T at[SS_PACK]; };

template <class T> SS_INLINE bool ss_is_pack(const T *first, int count) {
    return count == SS_PACK && (uint64_t)first % alignof(ss_pack<T>) == 0;
}

/* The elements past `count` are 0. */
template <class T> SS_INLINE ss_pack<T> ss_load(const T *from, int count, int64_t step = 1) {
    if (step == 1 && ss_is_pack(from, count)) return *(const ss_pack<T> *)from;
    ss_pack<T> pack = {};
#pragma unroll
    for (int k = 0; k < SS_PACK; k++)
        if (k < count) pack.at[k] = from[k * step];
    return pack;
}

template <class T> SS_INLINE void ss_store(T *to, int count, const ss_pack<T> &pack) {
    if (ss_is_pack(to, count)) {
        *(ss_pack<T> *)to = pack;
        return;
    }
#pragma unroll
    for (int k = 0; k < SS_PACK; k++)
        if (k < count) to[k] = pack.at[k];
}

SS_INLINE void ss_add_to(float *to, float x) { atomicAdd(to, x); }
SS_INLINE void ss_add_to(double *to, double x) { atomicAdd(to, x); }
SS_INLINE void ss_add_to(int32_t *to, int32_t x) { atomicAdd(to, x); }
SS_INLINE void ss_add_to(int64_t *to, int64_t x) { atomicAdd((unsigned long long *)to, (unsigned long long)x); }

/* An index from data, or 0 if it is out of range. The first such leaves four numbers in `fault`:
   one more than its node's id, itself, the size and the kind of fault. */
SS_INLINE int64_t ss_checked(int64_t index, int64_t size, bool matters, int kind, int64_t *fault, int64_t node) {
    if (index >= -size && index < size) return index < 0 ? index + size : index;
    if (matters && atomicCAS((unsigned long long *)fault, 0ull, (unsigned long long)node + 1) == 0) {
        fault[1] = index;
        fault[2] = size;
        fault[3] = kind;
    }
    return 0;
}

SS_INLINE int64_t ss_thread() { return (int64_t)blockIdx.x * SS_BLOCK + threadIdx.x; }
SS_INLINE int64_t ss_threads() { return (int64_t)gridDim.x * SS_BLOCK; }

__shared__ int64_t ss_shared[SS_BLOCK];

/* The threads of a block that share an item: `size` of them, `spread` apart, both powers of two.

   Where items are few, gridDim.y teams share each. Blocks cannot wait for each other, so the kernel
   is then launched once for each reduction, with its number as `phase`, and once more to store.
   Otherwise it is launched once, with a phase of -1. */
struct ss_team {
    const int size, spread, phase;
    int64_t *const partials; /* by reduction, item and team */
    const int64_t items;
    const int member, place;
    int64_t base; /* the block's first item */

    SS_INLINE ss_team(int size, int spread, int phase, int64_t *partials, int64_t items)
        : size(size), spread(spread), phase(phase), partials(partials), items(items),
          member(threadIdx.x / spread % size),
          place(threadIdx.x / (spread * size) * spread + threadIdx.x % spread),
          base((int64_t)blockIdx.x * (SS_BLOCK / size)) {}

    /* The whole block has to reach each barrier. So a team that is past the last item does that
       one again, and stores nothing. */
    SS_INLINE bool busy() const { return base < items; }
    SS_INLINE void advance() { base += (int64_t)gridDim.x * (SS_BLOCK / size); }
    SS_INLINE int64_t item() const { return ss_min(base + place, items - 1); }
    SS_INLINE bool stores() const { return base + place < items; }

    SS_INLINE int64_t thread() const { return (int64_t)blockIdx.y * size + member; }
    SS_INLINE int64_t threads() const { return (int64_t)gridDim.y * size; }
    SS_INLINE bool computes(int reduction) const { return reduction >= phase; }

    /* Gives each member the item's total, or says that it is only known after this launch. */
    template <class T, class F> SS_INLINE bool reduce(int reduction, T &total, F combine) const {
        const int64_t kept = (reduction * items + item()) * gridDim.y;
        if (reduction < phase)
            for (int team = member; team < (int)gridDim.y; team += size)
                total = combine(total, *(const T *)&partials[kept + team]);
        const int span = size * spread, id = threadIdx.x;
        for (int offset = spread; offset < span && offset < SS_WARP; offset *= 2)
            total = combine(total, (T)__shfl_xor_sync(0xffffffffu, +total, offset));
        if (span > SS_WARP) {
            T *const shared = (T *)ss_shared;
            const int first = id / span * span + id % SS_WARP;
            shared[id] = total;
            __syncthreads();
            total = shared[first];
            for (int offset = SS_WARP; offset < span; offset += SS_WARP)
                total = combine(total, shared[first + offset]);
            __syncthreads();
        }
        if (reduction == phase && stores() && member == 0) *(T *)&partials[kept + blockIdx.y] = total;
        return reduction != phase;
    }
};
