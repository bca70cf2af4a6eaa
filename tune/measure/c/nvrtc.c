/* Calls NVRTC in a process of its own, which can be given a deadline and cannot take Foresee with it.

     foresee-nvrtc LIBRARY                           prints its version, and the compute capabilities that it knows
     foresee-nvrtc LIBRARY CAPABILITY SOURCE CUBIN   compiles one file into another */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *library;

static void fail(const char *cause) {
  puts(cause);
  exit(1);
}

static void *symbol(const char *name) {
  void *found = dlsym(library, name);
  if (!found) fail("it is too old; it must be 11.2 or newer");
  return found;
}
#define NVRTC(name, parameters) ((int(*) parameters)symbol(#name))

static void *allocate(size_t bytes) {
  void *memory = calloc(bytes + 1, 1);
  if (!memory) fail("out of memory");
  return memory;
}

static char *read_text(const char *path) {
  FILE *file = fopen(path, "rb");
  long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  if (size < 0) fail("cannot read the source");
  char *text = allocate(size);
  rewind(file);
  if (fread(text, 1, size, file) != (size_t)size) fail("cannot read the source");
  return text;
}

static void describe(void) {
  int major = 0, minor = 0, count = 0;
  NVRTC(nvrtcVersion, (int *, int *))(&major, &minor);
  NVRTC(nvrtcGetNumSupportedArchs, (int *))(&count);
  int *capabilities = allocate(count * sizeof(int));
  NVRTC(nvrtcGetSupportedArchs, (int *))(capabilities);
  printf("%d %d", major, minor);
  for (int n = 0; n < count; n++) printf(" %d", capabilities[n]);
}

/* Unlike PTX, a cubin loads at once, and under any driver of the same or a later major version. */
static void compile(const char *capability, const char *source, const char *target) {
  char architecture[64];
  snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%s", capability);
  /* From 12.9 on it has a cache, for which it starts the driver. Only the option stops that, and not the environment. */
  int major = 0, minor = 0;
  NVRTC(nvrtcVersion, (int *, int *))(&major, &minor);
  const char *options[] = {architecture, "--std=c++17", "-w", "--no-cache"};
  int count = major * 100 + minor >= 1209 ? 4 : 3;
  void *program = NULL;
  size_t size = 0;
  if (NVRTC(nvrtcCreateProgram, (void **, const char *, const char *, int, void *, void *))(&program, read_text(source), NULL, 0, NULL, NULL))
    fail("NVRTC took no program");
  if (NVRTC(nvrtcCompileProgram, (void *, int, const char **))(program, count, options)) {
    NVRTC(nvrtcGetProgramLogSize, (void *, size_t *))(program, &size);
    char *log = allocate(size);
    NVRTC(nvrtcGetProgramLog, (void *, char *))(program, log);
    fail(log);
  }
  NVRTC(nvrtcGetCUBINSize, (void *, size_t *))(program, &size);
  char *cubin = allocate(size);
  if (size == 0 || NVRTC(nvrtcGetCUBIN, (void *, char *))(program, cubin)) fail("NVRTC gave no cubin");
  FILE *file = fopen(target, "wb");
  if (!file || fwrite(cubin, 1, size, file) != size || fclose(file) != 0) fail("cannot write the cubin");
}

int main(int argc, char **argv) {
  library = dlopen(argv[1], RTLD_NOW);
  if (!library) fail(dlerror());
  if (argc == 5) compile(argv[2], argv[3], argv[4]);
  else describe();
  return 0;
}
