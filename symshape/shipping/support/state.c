/* State, which a step changes only once it has succeeded. A cache grows in place where it has room. */

#define LEAST_ROOM 128

model_status model_state_new(const model_handle *handle, model_state **state, model_error *error) {
    if (!state) return ss_say_null(error, "state");
    *state = 0;
    if (!handle) return ss_say_null(error, "handle");
    if (!MODEL_STATE_COUNT) return ss_say(error, MODEL_BAD_ARGUMENT, "the model has no state; build it with --state");
    if (!(*state = calloc(1, sizeof **state))) return ss_say_no_memory(error, sizeof **state);
    return (*state)->handle = handle, MODEL_OK;
}

void model_state_free(model_state *state) {
    for (int k = 0; state && k < MODEL_INPUT_COUNT; k++)
        free(state->held[k].now.block.allocation), free(state->held[k].next.block.allocation);
    free(state);
}

void model_state_reset(model_state *state) {
    for (int k = 0; state && k < MODEL_INPUT_COUNT; k++) state->held[k].is_set = 0;
}

/* The bytes of a value of this shape, with room for `capacity` positions if it is a cache. */
static int64_t room_for(const ss_input *input, model_tensor value, int64_t capacity) {
    if (input->group >= 0) value.shape[input->axis] = capacity;
    return ss_tensor_bytes(&input->info, value.shape);
}

static model_status shape_store(ss_store *store, const ss_input *input, const int64_t *shape, int64_t capacity,
                                model_error *error) {
    ss_set_shape(&store->tensor, &input->info, shape);
    const int64_t bytes = room_for(input, store->tensor, store->capacity = capacity);
    if (!ss_grow(&store->block, bytes)) return store->capacity = 0, ss_say_no_memory(error, bytes);
    return store->tensor.data = store->block.data, MODEL_OK;
}

static void advance(ss_held *held, const ss_input *input) {
    const ss_store before = held->now;
    held->now = held->next, held->next = before, held->is_set = 1;
    if (input->group >= 0) free(held->next.block.allocation), held->next.block = (ss_block){0};
}

static void copy(const ss_input *input, void *to, int64_t to_capacity, const model_tensor *from, int64_t capacity) {
    const int64_t bytes = ss_tensor_bytes(&input->info, from->shape);
    if (input->group >= 0) ss_copy_cache(input, to, to_capacity, from, capacity);
    else if (bytes) memcpy(to, from->data, bytes);
}

static model_status check_arguments(const model_state *state, int input, const model_tensor *value, model_error *error) {
    if (!state || !value) return ss_say_null(error, state ? "value" : "state");
    if (model_input(input) && model_input(input)->state >= 0) return MODEL_OK;
    return ss_say(error, MODEL_BAD_ARGUMENT, "input number %d is no part of the state", input);
}

model_status model_state_set(model_state *state, int index, const model_tensor *value, model_error *error) {
    model_status status = check_arguments(state, index, value, error);
    if (status || (status = ss_check_tensor(&ss_inputs[index], value, 1, error))) return status;
    const ss_input *input = &ss_inputs[index];
    ss_held *held = &state->held[index];
    const int64_t length = value->shape[input->axis];
    if ((status = shape_store(&held->next, input, value->shape, length, error))) return status;
    copy(input, held->next.block.data, length, value, length);
    return advance(held, input), MODEL_OK;
}

model_status model_state_get(const model_state *state, int index, model_tensor *value, model_error *error) {
    model_status status = check_arguments(state, index, value, error);
    if (status) return status;
    const ss_input *input = &ss_inputs[index];
    const ss_store *now = &state->held[index].now;
    ss_set_shape(value, &input->info, now->tensor.shape);
    value->data = 0;
    if (!state->held[index].is_set) return value->rank = -1, MODEL_OK;
    if (!value->buffer || (status = ss_check_buffer(&input->info, input->quoted_name, value, error))) return status;
    copy(input, value->buffer, now->tensor.shape[input->axis], &now->tensor, now->capacity);
    return value->data = value->buffer, MODEL_OK;
}

/* Gives one of a call's inputs its shape. The caller's own have theirs already. */
model_status ss_state_shape(const model_state *state, int index, model_tensor *inputs, model_error *error) {
    const ss_input *input = &ss_inputs[index];
    if (state->held[index].is_set) return inputs[index] = state->held[index].now.tensor, MODEL_OK;
    int64_t shape[MODEL_MAX_RANK];
    for (int axis = 0; axis < input->info.rank; axis++) {
        const ss_first_size size = input->first_shape[axis];
        if (size.untold) return ss_say(error, MODEL_BAD_SHAPE, "%s", size.untold);
        const int64_t taken = size.slope ? inputs[size.input].shape[size.axis] : 0;
        if ((shape[axis] = ss_amount((ss_wide)size.slope * taken + size.rest)) >= SS_MOST_AMOUNT)
            return ss_say_too_large(error);
    }
    ss_set_shape(&inputs[index], &input->info, shape);
    return ss_check_tensor(input, &inputs[index], 0, error);
}

/* Then its elements. After a reset, a cache keeps its room if the new shape fits it. */
model_status ss_state_data(model_state *state, int index, model_tensor *tensor, model_error *error) {
    const ss_input *input = &ss_inputs[index];
    ss_store *now = &state->held[index].now;
    if (state->held[index].is_set) return MODEL_OK;
    const int64_t bytes = ss_tensor_bytes(&input->info, tensor->shape), length = tensor->shape[input->axis];
    const int keeps_room = !length && room_for(input, *tensor, now->capacity) <= now->block.bytes;
    const model_status status = shape_store(now, input, tensor->shape, keeps_room ? now->capacity : length, error);
    if (!status) tensor->data = memset(now->block.data, 0, bytes);
    return status;
}

model_status ss_state_result(model_state *state, int index, const int64_t *shape, model_error *error) {
    return shape_store(&state->held[index].next, &ss_inputs[index], shape, 0, error);
}

/* A call that writes inside a cache gets a copy, as does one that outgrows it. */
model_status ss_state_room(model_context *context, int group, int64_t kept, int64_t length, int64_t *capacity) {
    ss_held *held = context->state->held;
    int in_place = 1;
    *capacity = -1;
    for (int k = 0; k < MODEL_INPUT_COUNT; k++) {
        if (ss_inputs[k].group != group) continue;
        if (*capacity < 0) *capacity = held[k].now.capacity;
        in_place &= held[k].now.capacity == *capacity && length <= *capacity &&
                    kept >= held[k].now.tensor.shape[ss_inputs[k].axis];
    }
    if (length >= SS_MOST_AMOUNT) return ss_say_too_large(context->error);
    if (!in_place) *capacity = length + ss_max(length / 2, LEAST_ROOM);
    for (int k = 0; k < MODEL_INPUT_COUNT; k++) {
        const ss_input *input = &ss_inputs[k];
        if (input->group != group) continue;
        ss_store *now = &held[k].now, *next = &held[k].next;
        next->tensor = now->tensor;
        next->tensor.shape[input->axis] = length;
        if (!(held[k].in_place = in_place)) {
            const model_status status = shape_store(next, input, next->tensor.shape, *capacity, context->error);
            if (status) return status;
            ss_copy_cache(input, next->block.data, *capacity, &now->tensor, now->capacity);
        }
        void **buffers = context->call->buffers;
        buffers[k] = buffers[ss_outputs[input->info.state].buffer] = (in_place ? now : next)->block.data;
    }
    return MODEL_OK;
}

void ss_state_commit(model_state *state) {
    for (int k = 0; k < MODEL_INPUT_COUNT; k++) {
        ss_held *held = &state->held[k];
        if (held->in_place) held->now.tensor = held->next.tensor, held->is_set = 1;
        else if (ss_inputs[k].info.state >= 0) advance(held, &ss_inputs[k]);
    }
}
