/* Error messages. Those that Python gives too are in the description, as text with fields. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

typedef struct {
    const model_tensor *tensor; /* %l is its shape, and %t its dtype */
    const int64_t *details;     /* %d is one of them, %g the same as a float, and %n the node's name */
    const int64_t *symbols;     /* %s is one of them */
} fields;

__attribute__((format(printf, 2, 3)))
static void append(model_error *error, const char *format, ...) {
    const size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}

static void append_shape(model_error *error, const model_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++)
        append(error, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
}

static void append_dtype(model_error *error, int32_t dtype) {
    const ss_dtype *known = ss_dtypes;
    while (known->name && known->dtype != dtype) known++;
    if (known->name) append(error, "%s", known->name);
    else append(error, "dtype number %" PRId32, dtype);
}

static model_status fill_in(model_error *error, ss_message message, fields from) {
    if (!error) return message.status;
    error->message[0] = 0;
    for (const char *text = message.text, *field;;) {
        field = strchr(text, '%');
        append(error, "%.*s", (int)(field ? (size_t)(field - text) : strlen(text)), text);
        if (!field) return message.status;
        char *end;
        const long number = strtol(field + 2, &end, 10);
        text = end + 1;
        switch (field[1]) {
        case 'l': append_shape(error, from.tensor); break;
        case 't': append_dtype(error, from.tensor->dtype); break;
        case 'd': append(error, "%" PRId64, from.details[number]); break;
        case 'g': append(error, "%g", (double)from.details[number]); break;
        case 'n': append(error, "%s", ss_culprits[1 + from.details[1]]); break;
        case 's': append(error, "%" PRId64, from.symbols[number]); break;
        default: append(error, "%%");
        }
    }
}

model_status ss_say(model_error *error, model_status status, const char *format, ...) {
    if (!error) return status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return status;
}

model_status ss_say_of(model_error *error, model_status status, const char *text, const model_tensor *tensor) {
    return fill_in(error, (ss_message){status, text}, (fields){.tensor = tensor});
}

model_status ss_say_null(model_error *error, const char *argument) {
    return ss_say(error, MODEL_BAD_ARGUMENT, "the argument '%s' is NULL", argument);
}

model_status ss_say_no_memory(model_error *error, int64_t bytes) {
    return fill_in(error, ss_no_memory, (fields){.details = (const int64_t[]){0, -1, bytes}});
}

model_status ss_say_too_large(model_error *error) { return fill_in(error, ss_too_large, (fields){0}); }

/* `ended` is how the plan ended. */
model_status ss_say_why(model_context *context, int ended, model_error *error) {
    ss_call *call = context->call;
    const int64_t first = call->details[1];
    fields from = {.details = call->details, .symbols = call->symbols};
    switch (ended) {
    case SS_DONE: return MODEL_OK;
    case SS_MISMATCHED:
        from.tensor = &context->inputs[first];
        return fill_in(error, (ss_message){MODEL_BAD_SHAPE, ss_inputs[first].wrong_shape}, from);
    case SS_VIOLATED:
        ss_enter(call, ss_the_formulas.explain, 0);
        return fill_in(error, ss_requirements[first], from);
    case SS_BAD_DATA: return fill_in(error, ss_faults[call->details[4]], from);
    case SS_NO_MEMORY: return fill_in(error, ss_no_memory, from);
    case SS_TOO_LARGE: return ss_say_too_large(error);
    default: return context->refusal;
    }
}
