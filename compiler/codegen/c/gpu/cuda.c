/* device.h on CUDA's driver API. Handles are `void *` here, enumerations `int`, and device pointers 64-bit numbers. */
#define FS_CUDA_CALLS(DO)                                                                                  \
  DO(int, cuInit, (unsigned))                                                                              \
  DO(int, cuGetErrorName, (int, const char **))                                                            \
  DO(int, cuDriverGetVersion, (int *))                                                                     \
  DO(int, cuDeviceGetCount, (int *))                                                                       \
  DO(int, cuDeviceGet, (int *, int))                                                                       \
  DO(int, cuDeviceGetName, (char *, int, int))                                                             \
  DO(int, cuDeviceGetAttribute, (int *, int, int))                                                         \
  DO(int, cuDevicePrimaryCtxRetain, (void **, int))                                                        \
  DO(int, cuDevicePrimaryCtxRelease_v2, (int))                                                             \
  DO(int, cuCtxPushCurrent_v2, (void *))                                                                   \
  DO(int, cuCtxPopCurrent_v2, (void **))                                                                   \
  DO(int, cuStreamCreate, (void **, unsigned))                                                             \
  DO(int, cuStreamSynchronize, (void *))                                                                   \
  DO(int, cuStreamDestroy_v2, (void *))                                                                    \
  DO(int, cuMemAlloc_v2, (unsigned long long *, size_t))                                                   \
  DO(int, cuMemFree_v2, (unsigned long long))                                                              \
  DO(int, cuMemcpyHtoDAsync_v2, (unsigned long long, const void *, size_t, void *))                        \
  DO(int, cuMemcpyDtoHAsync_v2, (void *, unsigned long long, size_t, void *))                              \
  DO(int, cuMemsetD8Async, (unsigned long long, unsigned char, size_t, void *))                            \
  DO(int, cuModuleLoadData, (void **, const void *))                                                       \
  DO(int, cuModuleUnload, (void *))                                                                        \
  DO(int, cuModuleGetFunction, (void **, void *, const char *))                                            \
  DO(int, cuLaunchKernel,                                                                                  \
     (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **)) \
  DO(int, cuStreamBeginCapture_v2, (void *, int))                                                          \
  DO(int, cuStreamEndCapture, (void *, void **))                                                           \
  DO(int, cuGraphInstantiateWithFlags, (void **, void *, unsigned long long))                              \
  DO(int, cuGraphDestroy, (void *))                                                                        \
  DO(int, cuGraphLaunch, (void *, void *))                                                                 \
  DO(int, cuGraphExecDestroy, (void *))                                                                    \
  DO(int, cuEventCreate, (void **, unsigned))                                                              \
  DO(int, cuEventRecord, (void *, void *))                                                                 \
  DO(int, cuEventSynchronize, (void *))                                                                    \
  DO(int, cuEventElapsedTime, (float *, void *, void *))                                                   \
  DO(int, cuEventDestroy_v2, (void *))

#define FS_CUDA_CONSTANTS(DO)                                       \
  DO(CU_STREAM_NON_BLOCKING, 1)                                     \
  DO(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                        \
  DO(CU_EVENT_DEFAULT, 0)                                           \
  DO(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                  \
  DO(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)            \
  DO(CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10)                             \
  DO(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                  \
  DO(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                         \
  DO(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)        \
  DO(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)              \
  DO(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)              \
  DO(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81)  \
  DO(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 82)
#define FS_DEFINE_CONSTANT(name, value) FS_##name = value,
enum { FS_CUDA_CONSTANTS(FS_DEFINE_CONSTANT) };

struct fs_pointer {
  unsigned long long base, at;
};

struct fs_device {
  char error[4096];
  int handle, entered;
  void *context, *stream, *events[2];
  FS_CUDA_CALLS(FS_DECLARE_CALL)
};

static void fs_check(fs_device *device, const char *call, int status) {
  const char *name = NULL;
  if (status == 0) return;
  device->cuGetErrorName(status, &name);
  FS_FAIL(device, "%s gave %s (%d)", call, name ? name : "an unknown error", status);
}
#define FS_CALL(name, ...) (device->error[0] ? (void)0 : fs_check(device, #name, device->name(__VA_ARGS__)))

static int fs_count_devices(fs_device *device) {
  int count = 0;
  /* It is never closed, since the driver leaves threads running. */
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) return FS_FAIL(device, "NVIDIA's driver is missing: %s", dlerror()), 0;
  FS_CUDA_CALLS(FS_FIND_CALL)
  FS_CALL(cuInit, 0);
  FS_CALL(cuDeviceGetCount, &count);
  return count;
}

static long long fs_attribute(fs_device *device, int handle, int attribute) {
  int value = 0;
  FS_CALL(cuDeviceGetAttribute, &value, attribute, handle);
  return value;
}

static void fs_describe(fs_device *device, int number, fs_description *description) {
  int handle = 0, version = 0;
  memset(description, 0, sizeof *description);
  FS_CALL(cuDeviceGet, &handle, number);
  FS_CALL(cuDeviceGetName, description->name, (int)sizeof description->name - 1, handle);
  FS_CALL(cuDriverGetVersion, &version);
  snprintf(description->driver, sizeof description->driver, "%d.%d", version / 1000, version % 1000 / 10);
#define FS_ATTRIBUTE(name) fs_attribute(device, handle, FS_CU_DEVICE_ATTRIBUTE_##name)
  description->capability = 10 * FS_ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR) + FS_ATTRIBUTE(COMPUTE_CAPABILITY_MINOR);
  description->units = FS_ATTRIBUTE(MULTIPROCESSOR_COUNT);
  description->warp = FS_ATTRIBUTE(WARP_SIZE);
  description->block_threads = FS_ATTRIBUTE(MAX_THREADS_PER_BLOCK);
  description->block_shared_bytes = FS_ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK);
  description->unit_threads = FS_ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR);
  description->unit_shared_bytes = FS_ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  description->unit_registers = FS_ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR);
  description->cache_bytes = FS_ATTRIBUTE(L2_CACHE_SIZE);
}

/* The primary context is the one that the CUDA runtime uses too, so the host program may have its own work there. */
static void fs_open(fs_device *device, int number) {
  FS_CALL(cuDeviceGet, &device->handle, number);
  FS_CALL(cuDevicePrimaryCtxRetain, &device->context, device->handle);
  fs_enter(device);
  FS_CALL(cuStreamCreate, &device->stream, FS_CU_STREAM_NON_BLOCKING);
  for (int n = 0; n < 2; n++) FS_CALL(cuEventCreate, &device->events[n], FS_CU_EVENT_DEFAULT);
  fs_leave(device);
}

static void fs_close(fs_device *device) {
  if (!device->context) return;
  fs_enter(device);
  for (int n = 0; n < 2; n++)
    if (device->events[n]) device->cuEventDestroy_v2(device->events[n]);
  if (device->stream) device->cuStreamDestroy_v2(device->stream);
  fs_leave(device);
  device->cuDevicePrimaryCtxRelease_v2(device->handle);
  device->context = NULL;
}

static void fs_enter(fs_device *device) {
  if (!device->context) return;
  int status = device->cuCtxPushCurrent_v2(device->context);
  device->entered = status == 0;
  fs_check(device, "cuCtxPushCurrent", status);
}

static void fs_leave(fs_device *device) {
  void *popped;
  if (device->entered) device->cuCtxPopCurrent_v2(&popped);
  device->entered = 0;
}

static fs_pointer fs_reserve(fs_device *device, size_t bytes) {
  fs_pointer memory = {0, 0};
  FS_CALL(cuMemAlloc_v2, &memory.base, bytes ? bytes : 1);
  return memory;
}

static void fs_release(fs_device *device, fs_pointer memory) {
  if (memory.base) device->cuMemFree_v2(memory.base);
}

static void fs_upload(fs_device *device, fs_pointer to, const void *from, size_t bytes) {
  if (bytes) FS_CALL(cuMemcpyHtoDAsync_v2, to.base + to.at, from, bytes, device->stream);
}

static void fs_download(fs_device *device, void *to, fs_pointer from, size_t bytes) {
  if (bytes) FS_CALL(cuMemcpyDtoHAsync_v2, to, from.base + from.at, bytes, device->stream);
}

static void fs_fill(fs_device *device, fs_pointer to, unsigned char byte, size_t bytes) {
  if (bytes) FS_CALL(cuMemsetD8Async, to.base + to.at, byte, bytes, device->stream);
}

static void *fs_load(fs_device *device, const void *image, size_t bytes) {
  void *module = NULL;
  (void)bytes;
  FS_CALL(cuModuleLoadData, &module, image);
  return module;
}

static void fs_unload(fs_device *device, void *module) {
  if (module) device->cuModuleUnload(module);
}

static void *fs_find(fs_device *device, void *module, const char *name) {
  void *function = NULL;
  FS_CALL(cuModuleGetFunction, &function, module, name);
  return function;
}

/* A function goes with its module. */
static void fs_forget(fs_device *device, void *function) { (void)device, (void)function; }

static void fs_launch(fs_device *device, void *function, size_t blocks, size_t threads, int count, fs_pointer *pointers) {
  void *values[2 * count];
  for (int n = 0; n < count; n++) values[2 * n] = &pointers[n].base, values[2 * n + 1] = &pointers[n].at;
  FS_CALL(cuLaunchKernel, function, (unsigned)blocks, 1, 1, (unsigned)threads, 1, 1, 0, device->stream, values, NULL);
}

/* It waits after an error too, since a copy may still be using the host's memory. */
static void fs_wait(fs_device *device) {
  if (device->stream) fs_check(device, "cuStreamSynchronize", device->cuStreamSynchronize(device->stream));
}

/* In this mode the host program's other threads may go on with their own work. */
static int fs_begin_graph(fs_device *device) {
  FS_CALL(cuStreamBeginCapture_v2, device->stream, FS_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  return !device->error[0];
}

/* The capture is ended after an error too, or the stream would be of no further use. */
static void *fs_end_graph(fs_device *device) {
  void *captured = NULL, *graph = NULL;
  fs_check(device, "cuStreamEndCapture", device->cuStreamEndCapture(device->stream, &captured));
  FS_CALL(cuGraphInstantiateWithFlags, &graph, captured, 0);
  if (captured) device->cuGraphDestroy(captured);
  return graph;
}

static void fs_launch_graph(fs_device *device, void *graph) { FS_CALL(cuGraphLaunch, graph, device->stream); }

static void fs_free_graph(fs_device *device, void *graph) {
  if (graph) device->cuGraphExecDestroy(graph);
}

static void fs_start_timer(fs_device *device) { FS_CALL(cuEventRecord, device->events[0], device->stream); }

static long long fs_stop_timer(fs_device *device) {
  float milliseconds = 0;
  FS_CALL(cuEventRecord, device->events[1], device->stream);
  FS_CALL(cuEventSynchronize, device->events[1]);
  FS_CALL(cuEventElapsedTime, &milliseconds, device->events[0], device->events[1]);
  return (long long)(milliseconds * 1e6);
}
