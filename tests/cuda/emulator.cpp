/* Runs a grid on the host, with each thread of a block as a coroutine.

   A warp runs as far as it can before the next one starts, so a missing barrier gives a wrong
   value. Blocks and threads go last to first, so does code that counts on their order. */
#undef _FORTIFY_SOURCE /* it objects to jumps between stacks */
#include "emulator.h"

#include <setjmp.h>
#include <ucontext.h>

enum { WARP = 32, MOST_THREADS = 1024, STACK = 1 << 17 };
enum State { READY, SHUFFLING, WAITING, DONE };
struct Thread {
    jmp_buf place;
    bool started;
    State state;
    uint64_t sent, received;
    int offset;
};

Position threadIdx, blockIdx, gridDim;
static Thread threads[MOST_THREADS];
static char stacks[MOST_THREADS][STACK];
static jmp_buf scheduler;
static void (*kernel)(const int64_t *);
static const int64_t *arguments;
static const char *problem;

static void suspend(State state) {
    threads[threadIdx.x].state = state;
    if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void serve() {
    for (;;) {
        kernel(arguments);
        suspend(DONE);
    }
}

static void resume(int id) {
    threadIdx.x = id;
    if (_setjmp(scheduler)) return;
    if (threads[id].started) _longjmp(threads[id].place, 1);
    threads[id].started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[id];
    context.uc_stack.ss_size = STACK;
    makecontext(&context, serve, 0);
    setcontext(&context);
}

void __syncthreads() { suspend(WAITING); }

uint64_t exchange(unsigned mask, uint64_t bits, int offset) {
    if (mask != ~0u || offset >= WARP) problem = "a shuffle is not of one whole warp";
    threads[threadIdx.x].sent = bits;
    threads[threadIdx.x].offset = offset % WARP;
    suspend(SHUFFLING);
    return threads[threadIdx.x].received;
}

/* Until the warp is at a barrier, or done. */
static State run_warp(int first) {
    Thread *const lanes = threads + first;
    for (;;) {
        for (int lane = WARP; lane--;) resume(first + lane);
        for (int lane = 0; lane < WARP; lane++)
            if (lanes[lane].state != lanes[0].state) problem = "only part of a warp synchronises";
        if (problem || lanes[0].state != SHUFFLING) return lanes[0].state;
        for (int lane = 0; lane < WARP; lane++)
            lanes[lane].received = lanes[lane ^ lanes[lane].offset].sent;
    }
}

static void run_block(int size) {
    for (int waiting = 1; waiting && !problem;) {
        waiting = 0;
        for (int first = size - WARP; first >= 0; first -= WARP) waiting += run_warp(first) == WAITING;
        if (waiting && waiting != size / WARP) problem = "only part of a block reaches a barrier";
    }
}

/* What went wrong, if anything. */
extern "C" const char *launch(void (*function)(const int64_t *), const int64_t *given, unsigned x,
                              unsigned y, int size) {
    kernel = function, arguments = given, problem = nullptr, gridDim = {x, y};
    for (blockIdx.y = y; blockIdx.y-- && !problem;)
        for (blockIdx.x = x; blockIdx.x-- && !problem;) run_block(size);
    if (problem)
        for (Thread &thread : threads) thread.started = false;
    return problem;
}

/* Kernels are built with -fsanitize=alignment,null, which calls this before the access. */
extern "C" void __ubsan_handle_type_mismatch_v1(void *, void *address) {
    problem = address ? "a misaligned address" : "an empty array is read or written";
    suspend(DONE);
}
