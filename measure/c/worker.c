/* Runs candidate kernels for Foresee, which sends one command a line and reads one line of nanoseconds back.

     m INPUT_BYTES OUTPUT_BYTES   map the two shared files at these sizes
     w BYTES                      make the ring of stand-in weights this large, and touch all of it
     r                            time the reference kernel
     p                            time PEAK_STEPS multiply-adds of vectors on each thread
     c JOB                        run once on the shared memory, so that the parent can check the output
     t ROUNDS COUNT JOB...        time the jobs in turns, on private memory

   A JOB is SHARED_BYTES LOCAL_BYTES PHASES, for each phase LIBRARY SYMBOL CHUNKS, then ARGUMENTS, and for each
   argument KIND OFFSET BYTES. */
#include <dlfcn.h>
#include <sys/resource.h>
#include <time.h>

enum { ACTIVATION, WEIGHT, FIXED, OUTPUT };
enum { MAX_JOBS = 2, POISON = 0xff };

typedef struct { char *bytes; size_t size; } region;
typedef struct { size_t kind, offset, bytes; } argument;
typedef struct { fs_kernel kernel; void **libraries; size_t count; argument *arguments; void **args; } job;

static fs_pool *pool;
static region inputs, outputs, ring, activations, shared, local;
static size_t ring_size, ring_at;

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

static void map(region *memory, int file, int protection) {
  if (memory->bytes) munmap(memory->bytes, memory->size);
  memory->size = number();
  memory->bytes = mmap(NULL, memory->size, protection, MAP_SHARED, file, 0);
  if (memory->bytes == MAP_FAILED) fail("cannot map the shared memory");
  for (size_t at = 0; at < memory->size; at += 4096) (void)((volatile char *)memory->bytes)[at];
}

static void reserve_ring(size_t size) {
  if (!reserve(&ring, size)) return;
  uint32_t state = 1;
  for (size_t n = 0; n < size / 4; n++) {
    state = state * 1664525u + 1013904223u;
    ((float *)ring.bytes)[n] = (float)(int32_t)state * 0x1p-35f;
  }
}

static void nothing(void *const *args, char *s, char *l, fs_int begin, fs_int end) {}

static void run_phase(fs_phase_fn run, fs_int chunks, void *const *args) {
  fs_phase phase = {run, chunks};
  fs_kernel kernel = {&phase, 1, 0, 0};
  fs_pool_run(pool, &kernel, args, NULL);
}

/* Inside a network, a kernel finds its input as the kernel before it wrote it: spread over the threads' caches. */
static void produce(void *const *args, char *s, char *l, fs_int begin, fs_int end) {
  size_t bytes = *(size_t *)args[2], from = bytes * begin / pool->threads, to = bytes * end / pool->threads;
  uint64_t *target = args[0];
  const uint64_t *source = args[1];
  for (size_t n = from / 8; n < to / 8; n++) target[n] = source[n];
}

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

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static job read_job(void) {
  job read;
  read.kernel.shared_bytes = number(), read.kernel.local_bytes = number(), read.kernel.count = number();
  fs_phase *phases = calloc(read.kernel.count, sizeof *phases);
  read.libraries = calloc(read.kernel.count, sizeof *read.libraries);
  for (fs_int n = 0; n < read.kernel.count; n++) {
    char library[256], symbol[256];
    if (scanf("%255s %255s", library, symbol) != 2) exit(0);
    read.libraries[n] = dlopen(library, RTLD_NOW);
    if (!read.libraries[n] || !(phases[n].run = (fs_phase_fn)dlsym(read.libraries[n], symbol))) fail(dlerror());
    phases[n].chunks = number();
  }
  read.kernel.phases = phases;
  read.count = number();
  read.arguments = calloc(read.count, sizeof *read.arguments);
  read.args = calloc(read.count, sizeof *read.args);
  size_t own = 0, weights = 0;
  for (argument *at = read.arguments; at < read.arguments + read.count; at++) {
    at->kind = number(), at->offset = number(), at->bytes = aligned(number());
    *(at->kind == WEIGHT ? &weights : &own) += at->kind == FIXED ? 0 : at->bytes;
  }
  reserve_ring(weights);
  reserve(&activations, own);
  reserve(&shared, read.kernel.shared_bytes);
  reserve(&local, read.kernel.local_bytes * pool->threads);
  return read;
}

static void close_job(job *done) {
  for (fs_int n = 0; n < done->kernel.count; n++) dlclose(done->libraries[n]);
  free(done->libraries);
  free((void *)done->kernel.phases);
  free(done->arguments);
  free(done->args);
}

static void time_job(job *timed) {
  fs_pool_set_local(pool, local.bytes, timed->kernel.local_bytes);
  run_phase(nothing, pool->threads, NULL);
  long long start = now();
  fs_pool_run(pool, &timed->kernel, timed->args, shared.bytes);
  printf("%lld ", now() - start);
}

static void check(void) {
  job checked = read_job();
  for (size_t n = 0; n < checked.count; n++)
    checked.args[n] = (checked.arguments[n].kind == OUTPUT ? outputs : inputs).bytes + checked.arguments[n].offset;
  /* What the last kernel left here could be just what a wrong one fails to compute. */
  memset(shared.bytes, POISON, checked.kernel.shared_bytes);
  memset(local.bytes, POISON, checked.kernel.local_bytes * pool->threads);
  time_job(&checked);
  close_job(&checked);
}

/* Each run takes the next stretch of the ring as its weights, so they are as cold as the network leaves them. */
static void time_in_turns(void) {
  size_t rounds = number(), count = number();
  job jobs[MAX_JOBS];
  for (size_t n = 0; n < count; n++) jobs[n] = read_job();
  for (size_t turn = 0; turn < rounds * count; turn++) {
    job *next = &jobs[turn % count];
    char *own = activations.bytes;
    for (size_t n = 0; n < next->count; n++) {
      argument *at = &next->arguments[n];
      if (at->kind == FIXED) {
        next->args[n] = inputs.bytes + at->offset;
      } else if (at->kind == WEIGHT) {
        if (ring_at + at->bytes > ring_size) ring_at = 0;
        next->args[n] = ring.bytes + ring_at;
        ring_at += at->bytes;
      } else {
        void *copy[] = {own, inputs.bytes + at->offset, &at->bytes};
        if (at->kind == ACTIVATION) run_phase(produce, pool->threads, copy);
        next->args[n] = own;
        own += at->bytes;
      }
    }
    time_job(next);
  }
  for (size_t n = 0; n < count; n++) close_job(&jobs[n]);
}

int main(int argc, char **argv) {
  struct rlimit no_core_files = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  if (argc != 4) return 0;
  if (!(pool = fs_pool_create(atoi(argv[1])))) fail("cannot start the threads");
  for (char command; scanf(" %c", &command) == 1; putchar('\n'), fflush(stdout)) {
    if (command == 'm') {
      map(&inputs, atoi(argv[2]), PROT_READ);
      map(&outputs, atoi(argv[3]), PROT_READ | PROT_WRITE);
      continue;
    }
    if (command == 'w') {
      reserve_ring(ring_size = number());
      /* Only a ring that caches can hold is worth warming. */
      if (ring_size <= FS_CACHE_BYTES)
        for (size_t at = 0; at < ring_size; at += 64) (void)((volatile char *)ring.bytes)[at];
      continue;
    }
    fs_pool_enter(pool);
    if (command == 'c') check();
    if (command == 't') time_in_turns();
    for (int n = 0; (command == 'r' || command == 'p') && n < 7; n++) {
      long long start = now();
      run_phase(command == 'r' ? arithmetic : peak, pool->threads, NULL);
      printf("%lld ", now() - start);
    }
    fs_pool_leave(pool);
  }
  return 0;
}
