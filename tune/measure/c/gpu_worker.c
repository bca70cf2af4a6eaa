/* Runs candidate kernels on one GPU. It takes the commands of worker.c, where a JOB is

     SHARED_BYTES PHASES, for each phase MODULE SYMBOL BLOCKS THREADS PARAMETERS and that many ARGUMENT AT,
     then ARGUMENTS, and for each argument KIND OFFSET BYTES.

   `foresee-worker list` prints the devices, and `foresee-worker build DEVICE SOURCE IMAGE` compiles OpenCL C. */
#include <sys/mman.h>
#include <sys/resource.h>

enum { ACTIVATION, WEIGHT, FIXED, OUTPUT };
enum { MAX_JOBS = 2, MAX_MODULES = 256, POISON = 0xff, MARGIN = 128 };

typedef struct { fs_pointer start; size_t size; } region;
typedef struct { size_t kind, offset, bytes; } argument;
typedef struct { fs_kernel kernel; void **functions; size_t count; argument *arguments; fs_pointer *args; } job;

static fs_device gpu;
static fs_description description;
/* The device's `inputs` and `outputs` mirror the two shared files. */
static struct { char *bytes; size_t size; } files[2];
static region inputs, outputs, ring, working;
static size_t ring_size, ring_at, commands;
static struct { char name[256]; void *module; size_t used; } modules[MAX_MODULES];
static void *arithmetic;

static void check_device(void) {
  if (!gpu.error[0]) return;
  for (char *at = gpu.error; *at; at++) *at = *at == '\n' ? ' ' : *at;
  printf("! %s\n", gpu.error);
  fflush(stdout);
  /* A driver's own clean-up may hang after a fault. */
  _Exit(1);
}

static void fail(const char *what) {
  FS_FAIL(&gpu, "%s", what);
  check_device();
}

static size_t number(void) {
  long long value;
  if (scanf("%lld", &value) != 1) _Exit(0);
  return (size_t)value;
}

static size_t aligned(size_t bytes) { return (bytes + 127) / 128 * 128; }

/* Returns whether the region is new. */
static int reserve(region *memory, size_t size) {
  if (memory->start.base && size <= memory->size) return 0;
  fs_wait(&gpu);
  fs_release(&gpu, memory->start);
  memory->start = fs_reserve(&gpu, memory->size = size);
  check_device();
  return 1;
}

static void map(int n, region *mirror, int file, int protection) {
  if (files[n].bytes) munmap(files[n].bytes, files[n].size);
  files[n].size = number();
  files[n].bytes = mmap(NULL, files[n].size, protection, MAP_SHARED, file, 0);
  if (files[n].bytes == MAP_FAILED) fail("cannot map the shared memory");
  reserve(mirror, files[n].size);
}

static void reserve_ring(size_t size) {
  static float weights[1 << 18];
  if (!reserve(&ring, size)) return;
  uint32_t state = 1;
  for (size_t n = 0; n < sizeof weights / 4; n++) weights[n] = (float)(int32_t)(state = state * 1664525u + 1013904223u) * 0x1p-35f;
  for (size_t at = 0; at < size; at += sizeof weights)
    fs_upload(&gpu, fs_after(ring.start, at), weights, size - at < sizeof weights ? size - at : sizeof weights);
  fs_wait(&gpu);
}

static void *load_file(const char *name) {
  FILE *file = fopen(name, "rb");
  long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  char *image = size < 0 ? NULL : calloc(size + 1, 1);
  if (!image || fseek(file, 0, SEEK_SET) != 0 || fread(image, 1, size, file) != (size_t)size) fail("cannot read a module");
  void *module = fs_load(&gpu, image, size);
  fclose(file);
  free(image);
  check_device();
  return module;
}

/* Loading is slow, so modules stay until their place is needed. */
static void *module_called(const char *name) {
  int chosen = 0;
  for (int n = 0; n < MAX_MODULES && strcmp(modules[chosen].name, name) != 0; n++)
    if (strcmp(modules[n].name, name) == 0 || modules[n].used < modules[chosen].used) chosen = n;
  if (strcmp(modules[chosen].name, name) != 0) {
    if (modules[chosen].used == commands) fail("a kernel has too many modules");
    fs_unload(&gpu, modules[chosen].module);
    modules[chosen].module = load_file(strcpy(modules[chosen].name, name));
  }
  modules[chosen].used = commands;
  return modules[chosen].module;
}

static void launch_arithmetic(size_t blocks, size_t threads) {
  if (!arithmetic) arithmetic = fs_find(&gpu, load_file("support.image"), "fs_arithmetic");
  fs_launch(&gpu, arithmetic, blocks, threads, 1, &outputs.start);
}

static job read_job(void) {
  job read;
  read.kernel.shared_bytes = number(), read.kernel.count = (int)number();
  fs_phase *phases = calloc(read.kernel.count, sizeof *phases);
  read.functions = calloc(read.kernel.count, sizeof *read.functions);
  for (int n = 0; n < read.kernel.count; n++) {
    char module[256], symbol[256];
    if (scanf("%255s %255s", module, symbol) != 2) _Exit(0);
    read.functions[n] = fs_find(&gpu, module_called(module), symbol);
    phases[n].blocks = number(), phases[n].threads = number(), phases[n].count = (int)number();
    fs_parameter *parameters = calloc(phases[n].count, sizeof *parameters);
    for (int m = 0; m < phases[n].count; m++) parameters[m].argument = (int)number(), parameters[m].at = number();
    phases[n].parameters = parameters;
  }
  read.kernel.phases = phases;
  read.count = number();
  read.arguments = calloc(read.count, sizeof *read.arguments);
  read.args = calloc(read.count, sizeof *read.args);
  size_t weights = 0;
  for (size_t n = 0; n < read.count; n++) {
    argument *at = &read.arguments[n];
    at->kind = number(), at->offset = number(), at->bytes = number();
    read.args[n] = fs_after((at->kind == OUTPUT ? outputs : inputs).start, at->offset);
    weights += at->kind == WEIGHT ? aligned(at->bytes) : 0;
  }
  reserve_ring(weights);
  reserve(&working, read.kernel.shared_bytes);
  return read;
}

static void close_job(job *done) {
  for (int n = 0; n < done->kernel.count; n++) fs_forget(&gpu, done->functions[n]), free((void *)done->kernel.phases[n].parameters);
  free(done->functions);
  free((void *)done->kernel.phases);
  free(done->arguments);
  free(done->args);
}

static void upload(const job *job, int with_weights) {
  for (size_t n = 0; n < job->count; n++) {
    argument at = job->arguments[n];
    if (at.kind != OUTPUT && (with_weights || at.kind != WEIGHT)) fs_upload(&gpu, job->args[n], files[0].bytes + at.offset, at.bytes);
  }
}

/* The GPU is kept busy while the launches are queued, as it is inside a network, so that their time is its alone. */
static long long time_job(const job *timed) {
  if (!description.on_host) launch_arithmetic(1, SUPPORT_THREADS);
  fs_start_timer(&gpu);
  fs_run_kernel(&gpu, &timed->kernel, timed->functions, timed->args, working.start);
  long long nanoseconds = fs_stop_timer(&gpu);
  check_device();
  return nanoseconds;
}

static void check(void) {
  job checked = read_job();
  upload(&checked, 1);
  fs_fill(&gpu, working.start, POISON, checked.kernel.shared_bytes);
  for (size_t n = 0; n < checked.count; n++)
    if (checked.arguments[n].kind == OUTPUT) fs_fill(&gpu, checked.args[n], POISON, checked.arguments[n].bytes + MARGIN);
  long long nanoseconds = time_job(&checked);
  for (size_t n = 0; n < checked.count; n++) {
    argument at = checked.arguments[n];
    if (at.kind == OUTPUT) fs_download(&gpu, files[1].bytes + at.offset, checked.args[n], at.bytes + MARGIN);
  }
  fs_wait(&gpu);
  check_device();
  printf("%lld", nanoseconds);
  close_job(&checked);
}

/* Each run takes the next stretch of the ring as its weights, so they are as cold as the network leaves them. */
static void time_in_turns(void) {
  size_t rounds = number(), count = number();
  job jobs[MAX_JOBS];
  long long nanoseconds[rounds * count];
  for (size_t n = 0; n < count; n++) jobs[n] = read_job();
  upload(&jobs[0], 0);
  for (size_t turn = 0; turn < rounds * count; turn++) {
    job *next = &jobs[turn % count];
    for (size_t n = 0; n < next->count; n++) {
      size_t bytes = aligned(next->arguments[n].bytes);
      if (next->arguments[n].kind != WEIGHT) continue;
      if (ring_at + bytes > ring_size) ring_at = 0;
      next->args[n] = fs_after(ring.start, ring_at);
      ring_at += bytes;
    }
    nanoseconds[turn] = time_job(next);
  }
  for (size_t turn = 0; turn < rounds * count; turn++) printf("%lld ", nanoseconds[turn]);
  for (size_t n = 0; n < count; n++) close_job(&jobs[n]);
}

static void time_arithmetic(void) {
  long long nanoseconds[7];
  launch_arithmetic(1, SUPPORT_THREADS);
  for (int n = 0; n < 7; n++) {
    fs_start_timer(&gpu);
    launch_arithmetic(SUPPORT_BLOCKS * description.units, SUPPORT_THREADS);
    nanoseconds[n] = fs_stop_timer(&gpu);
  }
  check_device();
  for (int n = 0; n < 7; n++) printf("%lld ", nanoseconds[n]);
}

static void list(int count) {
  for (int n = 0; n < count; n++) {
    fs_description *d = &description;
    fs_describe(&gpu, n, d);
    check_device();
    printf("device\t%s\t%s\t%lld %lld %lld %lld %lld %lld %lld %lld %lld %lld\n", d->name, d->driver, d->capability, d->units, d->warp,
           d->block_threads, d->block_shared_bytes, d->unit_threads, d->unit_shared_bytes, d->unit_registers, d->cache_bytes, d->on_host);
  }
}

static void build(const char *source, const char *target) {
#ifdef FS_OPENCL_CALLS
  size_t bytes;
  void *image = fs_compile(&gpu, load_file(source), &bytes);
  check_device();
  FILE *file = fopen(target, "wb");
  if (!file || fwrite(image, 1, bytes, file) != bytes || fclose(file) != 0) fail("cannot write a module");
#endif
}

int main(int argc, char **argv) {
  struct rlimit no_core_files = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  int count = fs_count_devices(&gpu);
  check_device();
  if (argc < 4) return list(count), 0;
  int device = atoi(argv[argc == 5 ? 2 : 1]);
  if (device >= count) fail("the device is gone");
  fs_describe(&gpu, device, &description);
  fs_open(&gpu, device);
  fs_enter(&gpu);
  check_device();
  if (argc == 5) return build(argv[3], argv[4]), 0;
  for (char command; scanf(" %c", &command) == 1; check_device(), putchar('\n'), fflush(stdout)) {
    commands++;
    if (command == 'm') map(0, &inputs, atoi(argv[2]), PROT_READ), map(1, &outputs, atoi(argv[3]), PROT_READ | PROT_WRITE);
    if (command == 'w') reserve_ring(ring_size = number());
    if (command == 'c') check();
    if (command == 't') time_in_turns();
    if (command == 'r' || command == 'p') time_arithmetic();
  }
  _Exit(0);
}
