/* One GPU behind a few functions, which cuda.c and opencl.c each define. The driver is found at run time.

   The first call that fails leaves its cause in `error`. Later ones then do nothing but release, so a caller checks
   once, after fs_wait. All work goes through one queue, in order. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct fs_device fs_device;
typedef struct fs_pointer fs_pointer;

/* The sizes are those of `Gpu` in Foresee. */
typedef struct {
  char name[256], driver[256];
  long long capability, units, warp, block_threads, block_shared_bytes;
  long long unit_threads, unit_shared_bytes, unit_registers, cache_bytes, on_host;
} fs_description;

/* A kernel of a module, and its parameters: a task's argument, or with -1 a place in the task's working memory. */
typedef struct { int argument; size_t at; } fs_parameter;
typedef struct { const char *name; size_t blocks, threads; int count; const fs_parameter *parameters; } fs_phase;
typedef struct { const fs_phase *phases; int count; size_t shared_bytes; } fs_kernel;

#define FS_PRIVATE static __attribute__((unused))
#define FS_FAIL(device, ...) ((device)->error[0] ? 0 : snprintf((device)->error, sizeof(device)->error, __VA_ARGS__))

/* Loads the driver into a zeroed device, and counts the GPUs. */
FS_PRIVATE int fs_count_devices(fs_device *device);
FS_PRIVATE void fs_describe(fs_device *device, int number, fs_description *description);
FS_PRIVATE void fs_open(fs_device *device, int number);
FS_PRIVATE void fs_close(fs_device *device);

/* The functions below are called between these two, on one thread. */
FS_PRIVATE void fs_enter(fs_device *device);
FS_PRIVATE void fs_leave(fs_device *device);

FS_PRIVATE fs_pointer fs_reserve(fs_device *device, size_t bytes);
FS_PRIVATE void fs_release(fs_device *device, fs_pointer memory);
/* The host's memory must stay as it is until fs_wait. */
FS_PRIVATE void fs_upload(fs_device *device, fs_pointer to, const void *from, size_t bytes);
FS_PRIVATE void fs_download(fs_device *device, void *to, fs_pointer from, size_t bytes);
FS_PRIVATE void fs_fill(fs_device *device, fs_pointer to, unsigned char byte, size_t bytes);

/* An image is a cubin, or OpenCL C with a closing zero, or what fs_compile gave. */
FS_PRIVATE void *fs_load(fs_device *device, const void *image, size_t bytes);
FS_PRIVATE void fs_unload(fs_device *device, void *module);
FS_PRIVATE void *fs_find(fs_device *device, void *module, const char *name);
FS_PRIVATE void fs_forget(fs_device *device, void *function);
FS_PRIVATE void fs_launch(fs_device *device, void *function, size_t blocks, size_t threads, int count, fs_pointer *pointers);
FS_PRIVATE void fs_wait(fs_device *device);

/* The launches between the first two are not run, but become a graph that is launched at the cost of one. A driver that
   has no graphs gives 0 from the first. */
FS_PRIVATE int fs_begin_graph(fs_device *device);
FS_PRIVATE void *fs_end_graph(fs_device *device);
FS_PRIVATE void fs_launch_graph(fs_device *device, void *graph);
FS_PRIVATE void fs_free_graph(fs_device *device, void *graph);

/* The nanoseconds of the launches between the two, by the device's own events. It waits for them. */
FS_PRIVATE void fs_start_timer(fs_device *device);
FS_PRIVATE long long fs_stop_timer(fs_device *device);

/* A driver lists its calls as DO(result, name, parameters). */
#define FS_DECLARE_CALL(result, name, parameters) result(*name) parameters;
#define FS_FIND_CALL(result, name, parameters) \
  if (!(*(void **)&device->name = dlsym(library, #name))) FS_FAIL(device, "the driver has no %s", #name);
