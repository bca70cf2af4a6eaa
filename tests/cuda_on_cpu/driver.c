/* Stands in for libcuda and libnvrtc in tests, and runs CUDA C on the CPU. Its "cubin" is the source, which it compiles
   with g++ when that is loaded. It refuses what the real driver would: calls with no current context, and copies
   outside an allocation. Its times say nothing of a GPU.

   FAKE_GPUS        how many devices there are; 1 by default
   FAKE_FOLDER      where it keeps compiled modules, and a file `launches-N` with a byte for each launch on device N
   FAKE_FAULT       `crash` or `hang`, for each candidate whose hash starts with 0 to 5
   FAKE_LIFE        device 0 stops answering after so many launches */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { OK, INVALID_VALUE, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_IMAGE = 200, INVALID_CONTEXT, NOT_FOUND = 500 };
enum { ILLEGAL_ADDRESS = 700, UNKNOWN = 999, MAX_ALLOCATIONS = 256 };

typedef struct { int (*run)(unsigned, unsigned, void **); int faulty; } function;
typedef struct { void *library; int has_candidates; } module;

static int initialized, sticky, numbers[64];
static _Thread_local int *contexts[8], depth;
static struct { char *start; size_t size; } allocations[MAX_ALLOCATIONS];

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

static const char *log_of(int device) {
  static _Thread_local char path[4096];
  snprintf(path, sizeof path, "%s/launches-%d", getenv("FAKE_FOLDER"), device);
  return path;
}

static int is_dead(int device) {
  struct stat log;
  return device == 0 && stat(log_of(0), &log) == 0 && log.st_size >= setting("FAKE_LIFE", 1l << 60);
}

static int status(void) { return depth == 0 ? INVALID_CONTEXT : is_dead(*contexts[depth - 1]) ? UNKNOWN : sticky; }
#define IN_CONTEXT if (status() != OK) return status()

static int inside(unsigned long long address, size_t bytes) {
  for (int n = 0; n < MAX_ALLOCATIONS; n++)
    if ((char *)address >= allocations[n].start && (char *)address + bytes <= allocations[n].start + allocations[n].size) return 1;
  return 0;
}

int cuInit(unsigned flags) { return initialized = 1, flags ? INVALID_VALUE : setting("FAKE_GPUS", 1) ? OK : NO_DEVICE; }
int cuDriverGetVersion(int *version) { return *version = 12090, OK; }
int cuDeviceGetCount(int *count) { return *count = setting("FAKE_GPUS", 1), initialized ? OK : NOT_INITIALIZED; }
int cuDeviceGet(int *device, int number) { return *device = number, number < setting("FAKE_GPUS", 1) ? OK : INVALID_VALUE; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "CUDA on the CPU"), OK; }

int cuGetErrorName(int error, const char **name) {
  *name = error == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : error == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
  return *name ? OK : INVALID_VALUE;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  static const int values[128] = {[1] = 1024, [8] = 48 << 10, [10] = 32, [16] = 1, [38] = 1 << 20,
                                  [39] = 1024, [75] = 7, [76] = 5, [81] = 64 << 10, [82] = 64 << 10};
  return (*value = values[attribute % 128]) ? OK : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(int **context, int device) { return is_dead(device) ? UNKNOWN : (*(*context = &numbers[device]) = device, OK); }
int cuDevicePrimaryCtxRelease_v2(int device) { return OK; }
int cuCtxPushCurrent_v2(int *context) { return context && depth < 8 ? (contexts[depth++] = context, OK) : INVALID_CONTEXT; }
int cuCtxPopCurrent_v2(int **context) { return depth > 0 ? (*context = contexts[--depth], OK) : INVALID_CONTEXT; }
int cuStreamCreate(void **stream, unsigned flags) { return *stream = numbers, status(); }
int cuStreamSynchronize(void *stream) { return status(); }
int cuStreamDestroy_v2(void *stream) { return status(); }

int cuMemAlloc_v2(char **address, size_t bytes) {
  IN_CONTEXT;
  for (int n = 0; n < MAX_ALLOCATIONS && bytes > 0; n++)
    if (!allocations[n].start && posix_memalign((void **)address, 256, bytes) == 0)
      return allocations[n].start = memset(*address, 0xff, bytes), allocations[n].size = bytes, OK;
  return INVALID_VALUE;
}

int cuMemFree_v2(char *address) {
  IN_CONTEXT;
  for (int n = 0; n < MAX_ALLOCATIONS; n++)
    if (allocations[n].start == address) return free(address), allocations[n].start = NULL, allocations[n].size = 0, OK;
  abort();
}

int cuMemcpyHtoDAsync_v2(unsigned long long to, const void *from, size_t bytes, void *stream) {
  IN_CONTEXT;
  return inside(to, bytes) ? (memcpy((void *)to, from, bytes), OK) : INVALID_VALUE;
}

int cuMemcpyDtoHAsync_v2(void *to, unsigned long long from, size_t bytes, void *stream) {
  IN_CONTEXT;
  return inside(from, bytes) ? (memcpy(to, (void *)from, bytes), OK) : INVALID_VALUE;
}

int cuMemsetD8Async(unsigned long long to, unsigned char byte, size_t bytes, void *stream) {
  IN_CONTEXT;
  return inside(to, bytes) ? (memset((void *)to, byte, bytes), OK) : INVALID_VALUE;
}

int cuModuleLoadData(module **loaded, const char *source) {
  IN_CONTEXT;
  char library[4096], command[16384], name[128], bound[128];
  uint64_t hash = 0;
  for (const char *at = source; *at; at++) hash = (hash ^ *at) * 0x100000001b3;
  snprintf(library, sizeof library, "%s/%llx.so", getenv("FAKE_FOLDER"), (unsigned long long)hash);
  if (access(library, F_OK) != 0) {
    snprintf(command, sizeof command,
             "g++ -O1 -w -shared -fPIC -fno-strict-aliasing -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error "
             "-include '" KERNELS_HEADER "' -x c++ - -o '%s.%d' && mv '%s.%d' '%s'", library, getpid(), library, getpid(), library);
    FILE *compiler = popen(command, "w");
    fputs(source, compiler);
    for (const char *at = source; (at = strstr(at + 1, "\nFS_KERNEL("));)
      if (sscanf(at, "\nFS_KERNEL(%127[^)]) void %127[^(]", bound, name) == 2) fprintf(compiler, "\nENTRY(%s, %s)", name, bound);
    if (pclose(compiler) != 0) return INVALID_IMAGE;
  }
  *loaded = malloc(sizeof **loaded);
  **loaded = (module){dlopen(library, RTLD_NOW), strstr(source, "/* candidates */") != NULL};
  return (*loaded)->library ? OK : INVALID_IMAGE;
}

int cuModuleUnload(module *loaded) { return dlclose(loaded->library), free(loaded), status(); }

int cuModuleGetFunction(function **found, module *loaded, const char *name) {
  IN_CONTEXT;
  char entry[256];
  snprintf(entry, sizeof entry, "run_%s", name);
  *found = malloc(sizeof **found);
  **found = (function){dlsym(loaded->library, entry), loaded->has_candidates && name[9] <= '5'};
  return (*found)->run ? OK : NOT_FOUND;
}

int cuLaunchKernel(function *kernel, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, void *stream, void **values, void **extra) {
  IN_CONTEXT;
  if (grid_y * grid_z * block_y * block_z != 1 || extra || blocks == 0 || threads > 1024) return INVALID_VALUE;
  FILE *log = fopen(log_of(*contexts[depth - 1]), "a");
  fputc('.', log), fclose(log);
  const char *fault = kernel->faulty ? getenv("FAKE_FAULT") : NULL;
  while (fault && strcmp(fault, "hang") == 0) pause();
  /* As on a GPU, a fault shows only in later calls, and in all of them. */
  if (fault) return sticky = ILLEGAL_ADDRESS, OK;
  return kernel->run(blocks, threads, values) == 0 ? OK : INVALID_VALUE;
}

int cuEventCreate(double **event, unsigned flags) { return *event = calloc(1, sizeof **event), status(); }
int cuEventSynchronize(double *event) { return status(); }
int cuEventElapsedTime(float *milliseconds, double *start, double *end) { return *milliseconds = *end - *start, status(); }
int cuEventDestroy_v2(double *event) { return free(event), status(); }

int cuEventRecord(double *event, void *stream) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return *event = now.tv_sec * 1e3 + now.tv_nsec / 1e6, status();
}

int nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 0, OK; }
int nvrtcCreateProgram(char **program, const char *source, const char *name, int headers, void *a, void *b) { return *program = strdup(source), OK; }
int nvrtcCompileProgram(char *program, int count, const char **options) { return OK; }
int nvrtcGetCUBINSize(char *program, size_t *size) { return *size = strlen(program) + 1, OK; }
int nvrtcGetCUBIN(char *program, char *cubin) { return strcpy(cubin, program), OK; }
int nvrtcDestroyProgram(char **program) { return free(*program), OK; }
