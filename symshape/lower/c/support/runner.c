/* Runs a plan: sizes, the arena, and its steps inside at most one parallel region. */
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#ifdef _OPENMP
#include <omp.h>
#endif

/* Work is in simple operations on one element. Less than this is not worth... */
#define WORTH_A_BARRIER 24000
#define WORTH_WAKING_THREADS 400000
#define CHUNKS_IN_A_SHARE 16
#define MOST_SPINS 15000

enum { DONE, NEEDS_MEMORY, BAD_INDEX, BAD_ARRAY };

typedef struct {
    int64_t threads;
    int64_t *memory, memory_bytes; /* a reply of 64 bytes, then the arena */
    void *const *constants;
    double *seconds;     /* for each step that runs, if not null */
    int64_t data_offset; /* where a NumPy array object keeps the address of its elements */
    int64_t rest[];      /* the array objects, their byte counts, then the symbols */
} ss_request;

typedef struct { _Alignas(64) atomic_llong taken; } share;

struct ss_team {
    _Alignas(64) atomic_int arrived;
    _Alignas(64) atomic_int round, sleepers;
    atomic_int faulty;
    int64_t *reply;
    share *shares; /* of the items since the last barrier, one for each thread */
    pthread_mutex_t lock;
    pthread_cond_t released;
};

const int64_t ss_zeros[4 * SS_SEGMENT] = {0};
/* At the low end exp's factors are 0, which avoids an underflow that is slow on some CPUs. At their
   ends the fractions for tanh and erf have passed 1. */
const ss_bounds ss_exp_bounds = {-176, 89}, ss_tanh_bounds = {-10, 10};
const ss_bounds ss_erf_bounds = {-4.2f, 4.2f}, ss_unit_bounds = {-1, 1};

/* OpenMP's own barrier makes a system call, which costs more than a small kernel. This one makes
   none unless a thread has waited so long that another must have lost its core. */
void ss_barrier(const ss_thread *t) {
    if (t->count == 1) return;
    ss_team *team = t->team;
    const int round = team->round;
    if (++team->arrived == t->count) {
        for (int k = 0; k < t->count; k++)
            atomic_store_explicit(&team->shares[k].taken, 0, memory_order_relaxed);
        team->arrived = 0;
        team->round = round + 1;
        if (team->sleepers) {
            pthread_mutex_lock(&team->lock);
            pthread_cond_broadcast(&team->released);
            pthread_mutex_unlock(&team->lock);
        }
    }
    for (int spins = 0; spins < MOST_SPINS; spins++) {
        if (team->round != round) return;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
    pthread_mutex_lock(&team->lock);
    for (team->sleepers++; team->round == round;) pthread_cond_wait(&team->released, &team->lock);
    team->sleepers--;
    pthread_mutex_unlock(&team->lock);
}

/* Each thread works through its own share, then helps the others: cores are seldom equally fast. */
int ss_claim(const ss_thread *t, int shared, int64_t items, ss_claimed *mine) {
    if (!shared || t->count == 1) return mine->end = items, mine->exhausted++ == 0;
    const int64_t chunk = ss_ceildiv(items, CHUNKS_IN_A_SHARE * t->count);
    for (; mine->exhausted < t->count; mine->exhausted++) {
        const int64_t owner = (t->id + mine->exhausted) % t->count;
        const int64_t end = items * (owner + 1) / t->count;
        mine->first = items * owner / t->count + atomic_fetch_add(&t->team->shares[owner].taken, chunk);
        mine->end = ss_min(mine->first + chunk, end);
        if (mine->first < end) return 1;
    }
    return 0;
}

void ss_fault(const ss_thread *t, int64_t index, int64_t size) {
    if (atomic_exchange(&t->team->faulty, 1)) return;
    int64_t *reply = t->team->reply;
    reply[0] = t->step, reply[1] = index, reply[2] = size;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void run_steps(const ss_plan *plan, void *const *buffers, const int64_t *sizes,
                      double *seconds, ss_thread t) {
    void *own_buffers[plan->most_arguments];
    int64_t own_sizes[plan->most_arguments];
    const int32_t *next = plan->arguments;
    int settled = 1, was_shared = 0;
    for (t.step = 0; t.step < plan->step_count; t.step++) {
        const ss_step *step = &plan->steps[t.step];
        const int32_t *arguments = next;
        next += step->buffer_count + step->size_count;
        if (!sizes[step->condition]) continue;
        const int shared = sizes[step->work] >= WORTH_A_BARRIER;
        if (!settled && (shared || was_shared)) ss_barrier(&t);
        settled = 0, was_shared = shared;
        const double start = seconds ? now() : 0;
        if (shared || t.id == 0) {
            for (int k = 0; k < step->buffer_count; k++) own_buffers[k] = buffers[*arguments++];
            for (int k = 0; k < step->size_count; k++) own_sizes[k] = sizes[*arguments++];
            ss_thread worker = t;
            worker.count = shared ? t.count : 1;
            step->kernel(own_buffers, own_sizes, &worker);
        }
        if (seconds && shared) ss_barrier(&t), settled = 1;
        if (seconds && t.id == 0) seconds[t.step] = now() - start;
    }
}

static int64_t whole_lines(int64_t bytes) { return (bytes + 63) & -64; }

int ss_run(const ss_plan *plan, const ss_request *request) {
    const int arrays = plan->array_count, temporaries = plan->temporary_count;
    int64_t *reply = request->memory;
    int64_t sizes[plan->size_count], starts[plan->slot_count + 1];
    void *buffers[arrays + temporaries + plan->constant_count];
    plan->evaluate(request->rest + 2 * arrays, sizes);

    for (int k = 0; k < arrays; k++) {
        if (request->rest[arrays + k] != sizes[plan->bytes[k]]) return reply[0] = k, BAD_ARRAY;
        buffers[k] = *(void **)(request->rest[k] + request->data_offset);
    }
    int64_t scratch = 0, shared_work = 0, threads = 1;
    for (const ss_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!sizes[step->condition]) continue;
        scratch = ss_max(scratch, whole_lines(sizes[step->scratch]));
        if (sizes[step->work] >= WORTH_A_BARRIER) shared_work += sizes[step->work];
    }
#ifdef _OPENMP
    if (shared_work >= WORTH_WAKING_THREADS)
        threads = request->threads ? request->threads : omp_get_max_threads();
#endif
    memset(starts, 0, sizeof starts);
    for (int k = 0; k < temporaries; k++) {
        int64_t *bytes = &starts[plan->slots[k] + 1];
        *bytes = ss_max(*bytes, whole_lines(sizes[plan->bytes[arrays + k]]));
    }
    starts[0] = 64 + ss_amount((double)threads * scratch);
    for (int k = 0; k < plan->slot_count; k++) starts[k + 1] = ss_amount(starts[k] + starts[k + 1]);
    if (starts[plan->slot_count] > request->memory_bytes)
        return reply[0] = starts[plan->slot_count], NEEDS_MEMORY;
    char *arena = (char *)request->memory;
    for (int k = 0; k < temporaries; k++) buffers[arrays + k] = arena + starts[plan->slots[k]];
    for (int k = 0; k < plan->constant_count; k++)
        buffers[arrays + temporaries + k] = request->constants[k];

    const void *partials[threads];
    share shares[threads];
    memset(shares, 0, sizeof shares);
    ss_team team = {.reply = reply, .shares = shares, .lock = PTHREAD_MUTEX_INITIALIZER,
                    .released = PTHREAD_COND_INITIALIZER};
    if (threads == 1) run_steps(plan, buffers, sizes, request->seconds,
                                (ss_thread){0, 1, 0, arena + 64, partials, &team});
#ifdef _OPENMP
    else
#pragma omp parallel num_threads(threads)
    {
        const int id = omp_get_thread_num();
        char *own = arena + 64 + id * scratch;
        const ss_thread t = {id, omp_get_num_threads(), 0, own, partials, &team};
        run_steps(plan, buffers, sizes, request->seconds, t);
    }
#endif
    return team.faulty ? BAD_INDEX : DONE;
}

/* A forked child would wait for ever for the threads of its parent. */
void ss_release_threads(void) {
#ifdef _OPENMP
    omp_pause_resource_all(omp_pause_soft);
#endif
}
