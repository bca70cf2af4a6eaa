/* device.h on OpenCL 1.2. Handles are `void *` here, and bit fields 64-bit numbers. */
#define FS_OPENCL_CALLS(DO)                                                                                            \
  DO(int, clGetPlatformIDs, (unsigned, void **, unsigned *))                                                           \
  DO(int, clGetDeviceIDs, (void *, uint64_t, unsigned, void **, unsigned *))                                           \
  DO(int, clGetDeviceInfo, (void *, unsigned, size_t, void *, size_t *))                                               \
  DO(void *, clCreateContext, (const intptr_t *, unsigned, void *const *, void (*)(void), void *, int *))              \
  DO(void *, clCreateCommandQueue, (void *, void *, uint64_t, int *))                                                  \
  DO(void *, clCreateBuffer, (void *, uint64_t, size_t, void *, int *))                                                \
  DO(int, clEnqueueWriteBuffer, (void *, void *, unsigned, size_t, size_t, const void *, unsigned, void *const *, void **)) \
  DO(int, clEnqueueReadBuffer, (void *, void *, unsigned, size_t, size_t, void *, unsigned, void *const *, void **))   \
  DO(int, clEnqueueFillBuffer, (void *, void *, const void *, size_t, size_t, size_t, unsigned, void *const *, void **)) \
  DO(void *, clCreateProgramWithSource, (void *, unsigned, const char **, const size_t *, int *))                      \
  DO(void *, clCreateProgramWithBinary,                                                                                \
     (void *, unsigned, void *const *, const size_t *, const unsigned char **, int *, int *))                          \
  DO(int, clBuildProgram, (void *, unsigned, void *const *, const char *, void (*)(void), void *))                     \
  DO(int, clGetProgramBuildInfo, (void *, void *, unsigned, size_t, void *, size_t *))                                 \
  DO(int, clGetProgramInfo, (void *, unsigned, size_t, void *, size_t *))                                              \
  DO(void *, clCreateKernel, (void *, const char *, int *))                                                            \
  DO(int, clSetKernelArg, (void *, unsigned, size_t, const void *))                                                    \
  DO(int, clEnqueueNDRangeKernel,                                                                                      \
     (void *, void *, unsigned, const size_t *, const size_t *, const size_t *, unsigned, void *const *, void **))     \
  DO(int, clFinish, (void *))                                                                                          \
  DO(int, clGetEventProfilingInfo, (void *, unsigned, size_t, void *, size_t *))                                       \
  DO(int, clReleaseEvent, (void *))                                                                                    \
  DO(int, clReleaseKernel, (void *))                                                                                   \
  DO(int, clReleaseProgram, (void *))                                                                                  \
  DO(int, clReleaseMemObject, (void *))                                                                                \
  DO(int, clReleaseCommandQueue, (void *))                                                                             \
  DO(int, clReleaseContext, (void *))

#define FS_OPENCL_CONSTANTS(DO)                \
  DO(CL_DEVICE_TYPE_CPU, 2)                    \
  DO(CL_DEVICE_TYPE_GPU, 4)                    \
  DO(CL_DEVICE_TYPE_ACCELERATOR, 8)            \
  DO(CL_DEVICE_TYPE, 0x1000)                   \
  DO(CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)      \
  DO(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)    \
  DO(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, 0x101e)  \
  DO(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)         \
  DO(CL_DEVICE_NAME, 0x102b)                   \
  DO(CL_DRIVER_VERSION, 0x102d)                \
  DO(CL_DEVICE_PLATFORM, 0x1031)               \
  DO(CL_CONTEXT_PLATFORM, 0x1084)              \
  DO(CL_QUEUE_PROFILING_ENABLE, 2)             \
  DO(CL_MEM_READ_WRITE, 1)                     \
  DO(CL_PROGRAM_BINARY_SIZES, 0x1165)          \
  DO(CL_PROGRAM_BINARIES, 0x1166)              \
  DO(CL_PROGRAM_BUILD_LOG, 0x1183)             \
  DO(CL_PROFILING_COMMAND_START, 0x1282)       \
  DO(CL_PROFILING_COMMAND_END, 0x1283)
#define FS_DEFINE_CONSTANT(name, value) FS_##name = value,
enum { FS_OPENCL_CONSTANTS(FS_DEFINE_CONSTANT) FS_MAX_DEVICES = 64 };

#ifdef __APPLE__
#define FS_OPENCL_LIBRARY "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#else
#define FS_OPENCL_LIBRARY "libOpenCL.so.1"
#endif

struct fs_pointer {
  void *base;
  uint64_t at;
};

struct fs_device {
  char error[4096];
  int timing;
  void *all[FS_MAX_DEVICES], *handle, *context, *queue;
  /* Those of the first launch under the timer, and of the latest one after it. */
  void *events[2];
  FS_OPENCL_CALLS(FS_DECLARE_CALL)
};

static void fs_check(fs_device *device, const char *call, int status) {
  if (status != 0) FS_FAIL(device, "%s gave error %d", call, status);
}
#define FS_CALL(name, ...) (device->error[0] ? (void)0 : fs_check(device, #name, device->name(__VA_ARGS__)))
#define FS_CREATE(handle, name, ...)                                      \
  do {                                                                    \
    int status = 0;                                                       \
    handle = device->error[0] ? NULL : device->name(__VA_ARGS__, &status); \
    fs_check(device, #name, status);                                      \
  } while (0)

/* The devices of all platforms. A platform that has none, or does not answer, hides no other. */
static int fs_count_devices(fs_device *device) {
  void *library = dlopen(FS_OPENCL_LIBRARY, RTLD_NOW), *platforms[FS_MAX_DEVICES];
  unsigned count = 0, listed = 0;
  if (!library) return FS_FAIL(device, "the OpenCL loader is missing: %s", dlerror()), 0;
  FS_OPENCL_CALLS(FS_FIND_CALL)
  if (device->error[0] || device->clGetPlatformIDs(FS_MAX_DEVICES, platforms, &listed) != 0) return 0;
  for (unsigned n = 0; n < listed && n < FS_MAX_DEVICES && count < FS_MAX_DEVICES; n++) {
    unsigned found = 0, room = FS_MAX_DEVICES - count;
    uint64_t kinds = FS_CL_DEVICE_TYPE_CPU | FS_CL_DEVICE_TYPE_GPU | FS_CL_DEVICE_TYPE_ACCELERATOR;
    if (device->clGetDeviceIDs(platforms[n], kinds, room, device->all + count, &found) == 0)
      count += found < room ? found : room;
  }
  return (int)count;
}

static void fs_describe(fs_device *device, int number, fs_description *description) {
  uint64_t kind = 0, shared = 0, cache = 0;
  unsigned units = 0;
  size_t threads = 0;
  memset(description, 0, sizeof *description);
#define FS_INFO(name, value) FS_CALL(clGetDeviceInfo, device->all[number], FS_CL_##name, sizeof value, &value, NULL)
  FS_INFO(DEVICE_NAME, description->name);
  FS_INFO(DRIVER_VERSION, description->driver);
  FS_INFO(DEVICE_TYPE, kind);
  FS_INFO(DEVICE_MAX_COMPUTE_UNITS, units);
  FS_INFO(DEVICE_MAX_WORK_GROUP_SIZE, threads);
  FS_INFO(DEVICE_LOCAL_MEM_SIZE, shared);
  FS_INFO(DEVICE_GLOBAL_MEM_CACHE_SIZE, cache);
  description->units = units;
  description->on_host = (kind & FS_CL_DEVICE_TYPE_CPU) != 0;
  description->cache_bytes = (long long)cache;
  /* A CPU allows far larger blocks than any GPU. */
  description->block_threads = threads < 1024 ? (long long)threads : 1024;
  description->block_shared_bytes = shared < (64 << 10) ? (long long)shared : 64 << 10;
  /* OpenCL does not tell these, which only estimates use. */
  description->warp = 32;
  description->unit_threads = 2048;
  description->unit_shared_bytes = 2 * description->block_shared_bytes;
  description->unit_registers = 64 << 10;
}

static void fs_open(fs_device *device, int number) {
  intptr_t properties[] = {FS_CL_CONTEXT_PLATFORM, 0, 0};
  device->handle = device->all[number];
  FS_INFO(DEVICE_PLATFORM, properties[1]);
  FS_CREATE(device->context, clCreateContext, properties, 1, &device->handle, NULL, NULL);
  FS_CREATE(device->queue, clCreateCommandQueue, device->context, device->handle, FS_CL_QUEUE_PROFILING_ENABLE);
}

static void fs_close(fs_device *device) {
  if (device->queue) device->clReleaseCommandQueue(device->queue);
  if (device->context) device->clReleaseContext(device->context);
  device->queue = device->context = NULL;
}

static void fs_enter(fs_device *device) { (void)device; }
static void fs_leave(fs_device *device) { (void)device; }

static fs_pointer fs_reserve(fs_device *device, size_t bytes) {
  fs_pointer memory = {NULL, 0};
  FS_CREATE(memory.base, clCreateBuffer, device->context, FS_CL_MEM_READ_WRITE, bytes ? bytes : 1, NULL);
  return memory;
}

static void fs_release(fs_device *device, fs_pointer memory) {
  if (memory.base) device->clReleaseMemObject(memory.base);
}

static void fs_upload(fs_device *device, fs_pointer to, const void *from, size_t bytes) {
  if (bytes) FS_CALL(clEnqueueWriteBuffer, device->queue, to.base, 0, to.at, bytes, from, 0, NULL, NULL);
}

static void fs_download(fs_device *device, void *to, fs_pointer from, size_t bytes) {
  if (bytes) FS_CALL(clEnqueueReadBuffer, device->queue, from.base, 0, from.at, bytes, to, 0, NULL, NULL);
}

static void fs_fill(fs_device *device, fs_pointer to, unsigned char byte, size_t bytes) {
  if (bytes) FS_CALL(clEnqueueFillBuffer, device->queue, to.base, &byte, 1, to.at, bytes, 0, NULL, NULL);
}

static void *fs_load(fs_device *device, const void *image, size_t bytes) {
  const unsigned char *binary = image;
  const char *text = image;
  void *program;
  if (bytes > 2 && memcmp(text, "/*", 2) == 0) FS_CREATE(program, clCreateProgramWithSource, device->context, 1, &text, NULL);
  else FS_CREATE(program, clCreateProgramWithBinary, device->context, 1, &device->handle, &bytes, &binary, NULL);
  int built = program ? device->clBuildProgram(program, 1, &device->handle, "-w -cl-denorms-are-zero", NULL, NULL) : 0;
  if (built != 0) {
    size_t size = 0;
    device->clGetProgramBuildInfo(program, device->handle, FS_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log) device->clGetProgramBuildInfo(program, device->handle, FS_CL_PROGRAM_BUILD_LOG, size, log, NULL);
    FS_FAIL(device, "clBuildProgram gave error %d: %.2000s", built, log ? log : "");
    free(log);
  }
  return program;
}

/* A loaded module as an image that loads without compiling. The caller frees it. */
FS_PRIVATE void *fs_compile(fs_device *device, void *module, size_t *bytes) {
  *bytes = 0;
  FS_CALL(clGetProgramInfo, module, FS_CL_PROGRAM_BINARY_SIZES, sizeof *bytes, bytes, NULL);
  void *binary = malloc(*bytes + 1);
  if (!binary) FS_FAIL(device, "out of memory");
  FS_CALL(clGetProgramInfo, module, FS_CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
  return binary;
}

static void fs_unload(fs_device *device, void *module) {
  if (module) device->clReleaseProgram(module);
}

static void *fs_find(fs_device *device, void *module, const char *name) {
  void *function;
  FS_CREATE(function, clCreateKernel, module, name);
  return function;
}

static void fs_forget(fs_device *device, void *function) {
  if (function) device->clReleaseKernel(function);
}

static void fs_launch(fs_device *device, void *function, size_t blocks, size_t threads, int count, fs_pointer *pointers) {
  size_t all = blocks * threads;
  void **event = device->timing ? &device->events[device->events[0] != NULL] : NULL;
  for (int n = 0; n < count; n++) {
    FS_CALL(clSetKernelArg, function, 2u * (unsigned)n, sizeof pointers[n].base, &pointers[n].base);
    FS_CALL(clSetKernelArg, function, 2u * (unsigned)n + 1, sizeof pointers[n].at, &pointers[n].at);
  }
  if (event && *event) device->clReleaseEvent(*event), *event = NULL;
  FS_CALL(clEnqueueNDRangeKernel, device->queue, function, 1, NULL, &all, &threads, 0, NULL, event);
}

/* It waits after an error too, since a copy may still be using the host's memory. */
static void fs_wait(fs_device *device) {
  if (device->queue) fs_check(device, "clFinish", device->clFinish(device->queue));
}

static int fs_begin_graph(fs_device *device) { return (void)device, 0; }
static void *fs_end_graph(fs_device *device) { return (void)device, NULL; }
static void fs_launch_graph(fs_device *device, void *graph) { (void)device, (void)graph; }
static void fs_free_graph(fs_device *device, void *graph) { (void)device, (void)graph; }

static void fs_start_timer(fs_device *device) { device->timing = 1; }

static long long fs_stop_timer(fs_device *device) {
  uint64_t start = 0, end = 0;
  void **events = device->events;
  fs_wait(device);
  FS_CALL(clGetEventProfilingInfo, events[0], FS_CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
  FS_CALL(clGetEventProfilingInfo, events[events[1] != NULL], FS_CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
  for (int n = 0; n < 2; n++)
    if (events[n]) device->clReleaseEvent(events[n]), events[n] = NULL;
  device->timing = 0;
  return end > start ? (long long)(end - start) : 0;
}
