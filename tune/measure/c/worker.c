/* Runs candidate kernels for Foresee, which sends one command a line and reads one line of nanoseconds back.

     m INPUT_BYTES OUTPUT_BYTES   map the two shared files at these sizes
     w BYTES                      make the ring of stand-in weights this large, and touch all of it
     r                            time the reference kernel
     p                            time PEAK_STEPS multiply-adds of vectors on each thread
     l BYTES PASSES SHIFT         time loads: each thread reads BYTES, its own or those of the thread SHIFT places on
     e                            time a phase that does nothing
     c JOB                        run once on the shared memory, so that the parent can check the output
     t ROUNDS COUNT JOB...        time the jobs in turns, on private memory

   A JOB is SHARED_BYTES LOCAL_BYTES SIZES and the value of each, then PHASES and for each LIBRARY SYMBOL CHUNKS, then
   ARGUMENTS and for each KIND OFFSET BYTES. */

enum { ACTIVATION, WEIGHT, FIXED, OUTPUT };
enum { MAX_JOBS = 2, MAX_SIZES = 16, POISON = 0xff };

typedef struct { size_t kind, offset, bytes; } argument;
typedef struct { fs_kernel kernel; void **libraries; size_t count; argument *arguments; void **args; } job;

static region inputs, outputs, ring, activations, shared, local;
static size_t ring_size, ring_at;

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

/* Inside a network, a kernel finds its input as the kernel before it wrote it: spread over the threads' caches. */
static void produce(void *const *args, char *s, char *l, fs_int begin, fs_int end) {
  size_t bytes = *(size_t *)args[2], from = bytes * begin / pool->threads, to = bytes * end / pool->threads;
  uint64_t *target = args[0];
  const uint64_t *source = args[1];
  for (size_t n = from / 8; n < to / 8; n++) target[n] = source[n];
}

static job read_job(void) {
  job read;
  read.kernel.shared_bytes = number(), read.kernel.local_bytes = number();
  /* A size that is not given is the spare rows of a cache, of which there are none here. */
  fs_int *sizes = calloc(MAX_SIZES, sizeof *sizes);
  for (size_t n = 0, count = number(); n < count; n++) sizes[n % MAX_SIZES] = number();
  read.kernel.count = number();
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
  read.args = calloc(read.count + 1, sizeof *read.args);
  read.args[read.count] = sizes;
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
  free(done->args[done->count]);
  free(done->args);
}

typedef struct { long long time, stall; } timing;

static timing time_job(job *timed) {
  clocks before;
  fs_pool_set_local(pool, local.bytes, timed->kernel.local_bytes);
  run_phase(nothing, pool->threads, NULL);
  read_clocks(&before);
  run_phase(nothing, pool->threads, NULL);
  long long start = now();
  fs_pool_run(pool, &timed->kernel, timed->args, shared.bytes);
  long long time = now() - start;
  return (timing){time, stall_since(&before, time)};
}

/* Each run takes the next stretch of the ring as its weights, so they are as cold as the network leaves them. */
static void lay_out(job *next) {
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
}

/* The time of a run that met no stall, or the shortest of those that there was patience for. */
static long long time_calmly(job *timed) {
  long long shortest = FS_INT_MAX;
  for (;;) {
    long long start = now();
    lay_out(timed);
    timing run = time_job(timed);
    if (run.time < shortest) shortest = run.time;
    if (!run.stall || !has_patience_for(now() - start)) return shortest;
  }
}

static void check(void) {
  job checked = read_job();
  for (size_t n = 0; n < checked.count; n++)
    checked.args[n] = (checked.arguments[n].kind == OUTPUT ? outputs : inputs).bytes + checked.arguments[n].offset;
  /* What the last kernel left here could be just what a wrong one fails to compute. */
  memset(shared.bytes, POISON, checked.kernel.shared_bytes);
  memset(local.bytes, POISON, checked.kernel.local_bytes * pool->threads);
  timing first = time_job(&checked);
  /* A run that was mostly stall says nothing of its kernel. Timed runs write to private memory, so they hide no fault. */
  printf("%lld ", first.stall > first.time / 2 ? time_calmly(&checked) : first.time - first.stall);
  close_job(&checked);
}

static void time_in_turns(void) {
  size_t rounds = number(), count = number();
  job jobs[MAX_JOBS];
  for (size_t n = 0; n < count; n++) jobs[n] = read_job();
  for (size_t turn = 0; turn < rounds * count; turn++) printf("%lld ", time_calmly(&jobs[turn % count]));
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
    if (command == 'r') time_arithmetic(arithmetic);
    if (command == 'p') time_arithmetic(peak);
    if (command == 'l') time_loads();
    if (command == 'e') time_empty_phases();
    fs_pool_leave(pool);
  }
  return 0;
}
