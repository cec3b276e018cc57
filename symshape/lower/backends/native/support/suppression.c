/* NonMaxSuppression. Each box, best first, is compared with those that were kept before it. */

#define BOXES_IN_A_GROUP 32

typedef struct { float low[2], high[2], area; } box;
typedef struct { float low[2][BOXES_IN_A_GROUP], high[2][BOXES_IN_A_GROUP], area[BOXES_IN_A_GROUP]; } box_group;

/* A corner that is NaN makes the area NaN, and such a box overlaps none. */
static box box_from(const float *numbers, int centred) {
    box b;
    for (int axis = 0; axis < 2; axis++) {
        const float p = numbers[axis], q = numbers[2 + axis];
        b.low[axis] = centred ? p - q / 2 : p < q ? p : q;
        b.high[axis] = centred ? p + q / 2 : p < q ? q : p;
    }
    b.area = (b.high[0] - b.low[0]) * (b.high[1] - b.low[1]);
    return b;
}

SS_INLINE float shared_side(const box_group *g, int k, const box *b, int axis) {
    const float high = g->high[axis][k], low = g->low[axis][k];
    const float side = (high < b->high[axis] ? high : b->high[axis]) - (low > b->low[axis] ? low : b->low[axis]);
    return side < 0 ? 0 : side;
}

static int overlaps(const box_group *kept, int64_t count, box b, float most_overlap) {
    for (const box_group *g = kept; count > 0; g++, count -= BOXES_IN_A_GROUP) {
        int any = 0;
        for (int k = 0; k < BOXES_IN_A_GROUP; k++) {
            const float shared = shared_side(g, k, &b, 0) * shared_side(g, k, &b, 1);
            any |= shared / (g->area[k] + b.area - shared) > most_overlap;
        }
        if (any) return 1;
    }
    return 0;
}

static void keep_box(box_group *kept, int64_t count, box b) {
    box_group *g = kept + count / BOXES_IN_A_GROUP;
    const int k = count % BOXES_IN_A_GROUP;
    if (!k) memset(g, 0xff, sizeof *g); /* NaN */
    for (int axis = 0; axis < 2; axis++) g->low[axis][k] = b.low[axis], g->high[axis][k] = b.high[axis];
    g->area[k] = b.area;
}

/* Lists the boxes that pass the floor, and gives their number. A score of NaN is the worst. */
static int64_t list_candidates(ss_keyed *order, const float *scores, int64_t length, int has_floor, float floor) {
    int64_t count = 0;
    for (int64_t i = 0; i < length; i++) {
        order[count] = (ss_keyed){ss_float_key(-scores[i]), i};
        count += !has_floor | (scores[i] > floor);
    }
    return count;
}

void ss_suppress(const ss_thread *t, const float *boxes, const float *scores, int64_t batch,
                 int64_t classes, int64_t length, int64_t limit, float most_overlap, int has_floor,
                 float floor, int centred, int64_t *selected, int64_t most, int64_t *count, void *scratch) {
    ss_keyed *order = scratch, *spare = order + length;
    box_group *kept = (box_group *)(spare + length);
    /* Each class of each image fills a part of its own, and ends it with -1 if there is room. */
    const int64_t lines = batch * classes, each = lines ? ss_min(ss_min(limit, length), most / lines) : 0;
    for (ss_claimed mine = {0}; each > 0 && ss_claim(t, 1, lines, &mine);)
        for (int64_t line = mine.first; line < mine.end; line++) {
            int64_t *row = selected + 3 * line * each, found = 0;
            /* With a low limit the best few are usually enough. */
            for (int64_t next = 0, wanted = 2 * each, passed = 1; next < passed && found < each; wanted *= 8) {
                passed = list_candidates(order, scores + line * length, length, has_floor, floor);
                ss_sort(order, spare, passed, wanted);
                for (; next < ss_min(passed, wanted) && found < each; next++) {
                    const box b = box_from(boxes + 4 * (line / classes * length + order[next].index), centred);
                    if (overlaps(kept, found, b, most_overlap)) continue;
                    keep_box(kept, found++, b);
                    *row++ = line / classes, *row++ = line % classes, *row++ = order[next].index;
                }
            }
            if (found < each) *row = -1;
        }
    ss_barrier(t);
    if (t->id) return;
    *count = 0;
    for (int64_t line = 0; each > 0 && line < lines; line++)
        for (int64_t at = line * each; at < (line + 1) * each && selected[3 * at] >= 0; at++)
            memmove(selected + 3 * (*count)++, selected + 3 * at, 3 * sizeof *selected);
}
