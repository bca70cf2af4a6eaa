/* Drives the library of `decoder` in ranges.rs. Every buffer has just its size, so that a sanitizer sees an overrun. */
#include "model.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) \
  if (!(condition)) return printf("line %d\n", __LINE__), 1
enum { HEADS = 2, WIDTH = 24, ROOM = 41 };

static float *floats(int rows) { return rows ? malloc(sizeof(float) * HEADS * rows * WIDTH) : NULL; }

int main(void) {
  model_weights *weights;
  model_context *dense, *roomy;
  CHECK(!model_weights_load("out/model.weights", &weights));
  CHECK(!model_context_create(weights, 2, &dense) && !model_context_create(weights, 2, &roomy));
  int64_t shape[MODEL_OUTPUT_1_RANK];
  CHECK(model_output_shape(dense, 1, shape) == MODEL_ERROR_SIZE);
  CHECK(model_set_sizes(dense, (int64_t[]){MODEL_SIZE_0_MAX + 1, 0}) == MODEL_ERROR_SIZE);
  CHECK(model_set_sizes(dense, (int64_t[]){1, -1}) == MODEL_ERROR_SIZE);
  CHECK(model_set_cache_room(roomy, 1000) == MODEL_ERROR_SIZE && !model_set_cache_room(roomy, ROOM));

  float *cache = floats(ROOM), *past = NULL;
  int seen = 0;
  for (const int *step = (int[]){17, 1, 1, 2, 19, 1, 0}; *step; seen += *step++) {
    int64_t sizes[MODEL_SIZE_COUNT] = {*step, seen};
    int count = HEADS * *step * WIDTH;
    float *x = floats(*step), *y = floats(*step), *same = floats(*step), *present = floats(seen + *step);
    for (int n = 0; n < count; n++) x[n] = sinf(n + 7.0f * seen);
    CHECK(!model_set_sizes(dense, sizes) && !model_set_sizes(roomy, sizes));
    CHECK(!model_output_shape(dense, 1, shape) && shape[2] == seen + *step);
    CHECK(!model_run(dense, (const void *[]){x, past}, (void *[]){y, present}));
    CHECK(!model_run(roomy, (const void *[]){x, cache}, (void *[]){same, cache}));
    for (int n = 0; n < count; n++) CHECK(y[n] == same[n]);
    free(x), free(y), free(same), free(past);
    past = present;
  }
  CHECK(model_set_sizes(roomy, (int64_t[]){1, ROOM}) == MODEL_ERROR_SIZE);
  CHECK(model_run(roomy, (const void *[]){past, cache}, (void *[]){past, cache}) == MODEL_ERROR_SIZE);
  free(past), free(cache);
  model_context_destroy(dense), model_context_destroy(roomy), model_weights_free(weights);
  return 0;
}
