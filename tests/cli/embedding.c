/* A service in miniature: two networks, shared weights, and a context of each on every thread. Valid C and C++. */
#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "conv.h"
#include "mlp.h"

enum { THREADS = 4, RUNS = 20 };

static conv_weights *conv_shared;
static mlp_weights *mlp_shared;
static float conv_in[CONV_INPUT_0_ELEMENTS], conv_expected[CONV_OUTPUT_0_ELEMENTS];
static float mlp_in[MLP_INPUT_0_ELEMENTS], mlp_expected[MLP_OUTPUT_0_ELEMENTS];

static void load(const char *path, float *values, size_t count) {
  FILE *file = fopen(path, "rb");
  assert(file && fread(values, sizeof *values, count, file) == count);
  fclose(file);
}

static void expect(const float *expected, float *actual, int count) {
  for (int n = 0; n < count; n++) {
    assert(fabsf(expected[n] - actual[n]) <= 1e-4f * (1 + fabsf(expected[n])));
    actual[n] = NAN;
  }
}

static void *serve(void *threads) {
  conv_context *conv;
  mlp_context *mlp;
  assert(conv_context_create(conv_shared, *(int *)threads, &conv) == CONV_OK);
  assert(mlp_context_create(mlp_shared, *(int *)threads, &mlp) == MLP_OK);
  float conv_out[CONV_OUTPUT_0_ELEMENTS], shares[MLP_OUTPUT_0_ELEMENTS], scores[MLP_OUTPUT_1_ELEMENTS];
  const void *conv_inputs[] = {conv_in}, *mlp_inputs[] = {mlp_in};
  void *conv_outputs[] = {conv_out}, *mlp_outputs[] = {shares, scores};
  for (int run = 0; run < RUNS; run++) {
    assert(conv_run(conv, conv_inputs, conv_outputs) == CONV_OK);
    assert(mlp_run(mlp, mlp_inputs, mlp_outputs) == MLP_OK);
    expect(conv_expected, conv_out, CONV_OUTPUT_0_ELEMENTS);
    expect(mlp_expected, shares, MLP_OUTPUT_0_ELEMENTS);
  }
  volatile float denormal = 1e-40f;
  assert(denormal * 1.5f != 0); /* the caller's floating-point mode is back */
  assert(conv_run(conv, NULL, conv_outputs) == CONV_ERROR_ARGUMENT);
  conv_context_destroy(conv);
  mlp_context_destroy(mlp);
  return NULL;
}

int main(void) {
  assert(conv_weights_load("absent", &conv_shared) == CONV_ERROR_READ);
  assert(conv_weights_load("mlp/mlp.weights", &conv_shared) == CONV_ERROR_WEIGHTS);
  assert(conv_weights_load("altered.weights", &conv_shared) == CONV_ERROR_WEIGHTS);
  assert(conv_weights_load("conv/conv.weights", &conv_shared) == CONV_OK);
  assert(mlp_weights_load("mlp/mlp.weights", &mlp_shared) == MLP_OK);
  load("conv.in", conv_in, CONV_INPUT_0_ELEMENTS);
  load("conv.out", conv_expected, CONV_OUTPUT_0_ELEMENTS);
  load("mlp.in", mlp_in, MLP_INPUT_0_ELEMENTS);
  load("mlp.out", mlp_expected, MLP_OUTPUT_0_ELEMENTS);

  pthread_t threads[THREADS];
  int pool_sizes[THREADS] = {0, 1, 3, 12};
  for (int n = 0; n < THREADS; n++) assert(pthread_create(&threads[n], NULL, serve, &pool_sizes[n]) == 0);
  for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
  conv_weights_free(conv_shared);
  mlp_weights_free(mlp_shared);
  puts(MLP_INPUT_0_NAME);
  return 0;
}
