/* Loops that show what the machine can do just now. */

enum { PROBE_RUNS = 7, EMPTY_PHASES = 32 };

/* Multiplies and loads from the second-level cache, as kernels do, so that what slows them slows it too. */
static void arithmetic(void *const *args, char *s, char *l, fs_int begin, fs_int end) {
  typedef float vector __attribute__((vector_size(4 * FS_LANES)));
  enum { VECTORS = (128 << 10) / sizeof(vector) };
  static vector table[VECTORS] = {{1}};
  volatile float seed = 0.5f;
  vector x = seed - (vector){0}, a = x, b = x + 1, c = x + 2, d = x + 3, e = x + 4, f = x + 5, g = x + 6, h = x + 7;
  for (int n = 0; n < 80000; n += 2) {
    vector y = *(volatile vector *)&table[n % VECTORS], z = *(volatile vector *)&table[(n + 1) % VECTORS];
    a = a * x + y, b = b * x + y, c = c * x + y, d = d * x + y, e = e * x + z, f = f * x + z, g = g * x + z, h = h * x + z;
  }
  seed = (a + b + c + d + e + f + g + h)[0];
}

/* Multiplies and adds alone, in enough independent chains to keep any core's units busy. */
static void peak(void *const *args, char *s, char *l, fs_int begin, fs_int end) {
  typedef float vector __attribute__((vector_size(4 * FS_LANES)));
  volatile float seed = 0.5f;
  vector x = seed - (vector){0}, y = x + x;
#define CHAINS(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)
#define START(n) vector sum##n = x + n;
#define STEP(n) sum##n = sum##n * x + y;
#define TOTAL(n) +sum##n
  CHAINS(START)
  for (int n = 0; n < PEAK_STEPS; n += 12) { CHAINS(STEP) }
  volatile vector total = CHAINS(TOTAL);
}

static void time_arithmetic(fs_phase_fn loop) {
  for (int n = 0; n < PROBE_RUNS; n++) {
    long long start = now();
    run_phase(loop, pool->threads, NULL);
    printf("%lld ", now() - start);
  }
}

/* Each thread has `bytes` of `memory`, and goes `passes` times over those of the thread `shift` places on. */
typedef struct { char *memory; size_t bytes, passes, shift; } sweep;
typedef float probe_vector __attribute__((vector_size(4 * FS_LANES)));

static probe_vector *share_of(const sweep *plan, fs_int thread) {
  return (probe_vector *)(plan->memory + (thread + plan->shift) % pool->threads * plan->bytes);
}

static void load_share(void *const *args, char *s, char *l, fs_int begin, fs_int end) {
  const sweep *plan = args[0];
  for (fs_int thread = begin; thread < end; thread++) {
    volatile probe_vector *first = share_of(plan, thread), *last = first + plan->bytes / sizeof *first;
    for (size_t pass = plan->passes; pass > 0; pass--)
      for (volatile probe_vector *at = first; at < last; at += 8) at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7];
  }
}

static void store_share(void *const *args, char *s, char *l, fs_int begin, fs_int end) {
  const sweep *plan = args[0];
  for (fs_int thread = begin; thread < end; thread++) memset(plan->memory + thread * plan->bytes, 1, plan->bytes);
}

static void time_loads(void) {
  sweep plan;
  plan.bytes = number(), plan.passes = number(), plan.shift = number();
  if (!(plan.memory = fs_allocate(plan.bytes * pool->threads))) fail("out of memory");
  void *args[] = {&plan};
  for (int n = 0; n < PROBE_RUNS; n++) {
    /* Loading a neighbour's share brings it over, so it is written anew each time. */
    if (n == 0 || plan.shift) run_phase(store_share, pool->threads, args);
    long long start = now();
    run_phase(load_share, pool->threads, args);
    printf("%lld ", now() - start);
  }
  free(plan.memory);
}

static void time_empty_phases(void) {
  for (int n = 0; n < PROBE_RUNS; n++) {
    long long start = now();
    for (int phase = 0; phase < EMPTY_PHASES; phase++) run_phase(nothing, pool->threads, NULL);
    printf("%lld ", (now() - start) / EMPTY_PHASES);
  }
}
