/* What the parts of a CPU's worker share. `worker.c` has its protocol. */
#include <dlfcn.h>
#include <sys/resource.h>
#include <time.h>

typedef struct { char *bytes; size_t size; } region;

static fs_pool *pool;

static void fail(const char *what) {
  printf("! %s\n", what);
  exit(1);
}

static size_t number(void) {
  size_t value;
  if (scanf("%zu", &value) != 1) exit(0);
  return value;
}

static size_t aligned(size_t bytes) { return (bytes + 127) / 128 * 128; }

/* Returns whether the region is new. Its pages are touched here, so that no timing pays for them. */
static int reserve(region *memory, size_t size) {
  if (memory->bytes && size <= memory->size) return 0;
  free(memory->bytes);
  memory->size = size;
  if (!(memory->bytes = fs_allocate(size))) fail("out of memory");
  memset(memory->bytes, 0, size);
  return 1;
}

static void nothing(void *const *args, char *s, char *l, fs_int begin, fs_int end) {}

static void run_phase(fs_phase_fn run, fs_int chunks, void *const *args) {
  fs_phase phase = {run, chunks};
  fs_kernel kernel = {&phase, 1, 0, 0};
  fs_pool_run(pool, &kernel, args, NULL);
}

static long long nanoseconds_of(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static long long now(void) { return nanoseconds_of(CLOCK_MONOTONIC); }
