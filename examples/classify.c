/* Classifies one plain grey image with a model that `symshape build --name net` wrote. */
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

static net_error error;

static void check(net_status status) {
    if (status == NET_OK) return;
    fprintf(stderr, "error: %s\n", error.message);
    exit(1);
}

int main(int count, char **arguments) {
    if (count != 3) return fprintf(stderr, "usage: classify WEIGHTS SIDE\n"), 2;
    const int64_t side = atoi(arguments[2]);

    net_handle *handle;
    net_context *context;
    check(net_open(arguments[1], NULL, &handle, &error));
    check(net_context_new(handle, 2, &context, &error));

    /* Shapes are enough to ask what comes back. */
    net_tensor image = {.dtype = NET_FLOAT32, .rank = 4, .shape = {1, 3, side, side}}, scores = {0};
    check(net_measure(context, NULL, &image, &scores, NULL, &error));
    const int classes = scores.shape[1];

    float *pixels = malloc(3 * side * side * sizeof(float)), *score = malloc(classes * sizeof(float));
    for (int64_t k = 0; pixels && k < 3 * side * side; k++) pixels[k] = 0.5f;
    image.data = pixels;
    scores.buffer = score, scores.capacity = classes * sizeof(float);
    check(net_run(context, &image, &scores, &error));

    int best = 0;
    for (int k = 1; k < classes; k++) best = score[k] > score[best] ? k : best;
    printf("class %d of %d\n", best, classes);

    free(pixels), free(score);
    net_context_free(context);
    net_close(handle);
    return 0;
}
