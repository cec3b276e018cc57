/* An open model: its mapped weights, and the kernels for this CPU. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The start of the weights file. The library knows where each constant lies after it. */
typedef struct { char magic[8]; uint64_t format; char build_id[32]; } heading;

const model_info *model_input(int index) {
    return index >= 0 && index < MODEL_INPUT_COUNT ? &ss_inputs[index].info : 0;
}

const model_info *model_output(int index) {
    return index >= 0 && index < MODEL_OUTPUT_COUNT ? &ss_outputs[index].info : 0;
}

const char *model_build_id(void) { return ss_build_id; }
const char *model_cpu(const model_handle *handle) { return handle ? handle->cpu->name : 0; }
void model_release_threads(void) { ss_release_threads(); }

static model_status choose_cpu(const char *name, const ss_cpu **chosen, model_error *error) {
    char built[256] = "";
    for (const ss_cpu *cpu = ss_cpus; cpu->name; cpu++) {
        const size_t used = strlen(built);
        snprintf(built + used, sizeof built - used, "%s%s", used ? ", " : "", cpu->name);
        if (name && strcmp(name, cpu->name)) continue;
        if (cpu->is_here()) return *chosen = cpu, MODEL_OK;
        if (name) return ss_say(error, MODEL_BAD_CPU, "this CPU cannot run the code for %s", name);
    }
    if (name) return ss_say(error, MODEL_BAD_CPU, "the library has code for %s, and none for '%s'", built, name);
    return ss_say(error, MODEL_BAD_CPU, "this CPU is too old: the library has code only for %s", built);
}

static model_status unreadable(const char *path, model_error *error) {
    const model_status status = errno == ENOMEM ? MODEL_NO_MEMORY : MODEL_BAD_WEIGHTS;
    char reason[128] = "";
    (void)!strerror_r(errno, reason, sizeof reason);
    return ss_say(error, status, "cannot read the weights %s: %s", path, reason);
}

static model_status check_weights(int file, const char *path, model_error *error) {
    struct stat status;
    heading start = {0};
    if (fstat(file, &status) || pread(file, &start, sizeof start, 0) < 0) return unreadable(path, error);
    if (status.st_size >= (off_t)sizeof start) {
        if (memcmp(start.magic, "SYMSHAPE", sizeof start.magic))
            return ss_say(error, MODEL_BAD_WEIGHTS, "%s is not a weights file of symshape's", path);
        if (start.format != MODEL_FORMAT)
            return ss_say(error, MODEL_BAD_WEIGHTS, "the weights %s are in format %" PRIu64 ", and the library reads %d",
                          path, start.format, MODEL_FORMAT);
        if (memcmp(start.build_id, ss_build_id, sizeof start.build_id))
            return ss_say(error, MODEL_BAD_WEIGHTS, "the weights %s are from another build than the library", path);
    }
    if (status.st_size == ss_weight_bytes) return MODEL_OK;
    return ss_say(error, MODEL_BAD_WEIGHTS, "the weights %s are %s: they have %" PRId64 " bytes, not %" PRId64, path,
                  status.st_size < ss_weight_bytes ? "truncated" : "too long", (int64_t)status.st_size, ss_weight_bytes);
}

static model_status map_weights(const char *path, uint8_t **weights, model_error *error) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait for a writer */
    if (file < 0) return unreadable(path, error);
    model_status status = check_weights(file, path, error);
    if (!status && (*weights = mmap(0, ss_weight_bytes, PROT_READ, MAP_SHARED, file, 0)) == MAP_FAILED)
        status = unreadable(path, error);
    close(file);
#ifdef MADV_HUGEPAGE
    if (!status) madvise(*weights, ss_weight_bytes, MADV_HUGEPAGE);
#endif
    return status;
}

model_status model_open(const char *weights, const char *cpu, model_handle **handle, model_error *error) {
    if (!handle) return ss_say_null(error, "handle");
    *handle = 0;
    if (!weights) return ss_say_null(error, "weights");
    const size_t bytes = sizeof(model_handle) + ss_the_plan.constant_count * sizeof(void *);
    model_handle *opened = malloc(bytes);
    if (!opened) return ss_say_no_memory(error, bytes);
    model_status status = choose_cpu(cpu, &opened->cpu, error);
    if (status || (status = map_weights(weights, &opened->weights, error))) return free(opened), status;
    for (int k = 0; k < ss_the_plan.constant_count; k++) opened->constants[k] = opened->weights + ss_weight_offsets[k];
    return *handle = opened, MODEL_OK;
}

void model_close(model_handle *handle) {
    if (handle) munmap(handle->weights, ss_weight_bytes);
    free(handle);
}
