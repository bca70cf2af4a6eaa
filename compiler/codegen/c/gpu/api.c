/* The public functions of contexts. */
#include <unistd.h>

struct @p@_context {
  fs_device device;
  fs_pointer weights, arena;
  void *module;
  /* The launches of a usual run, if the driver has graphs. Their addresses never change, since inputs are copied in. */
  void *graph;
  /* One for each phase of each call, in order. */
  void *functions[FS_LAUNCHES];
};

static _Thread_local char fs_last_error[512] = "the GPU or its driver failed";

static int fs_status(const fs_device *device) {
  if (!device->error[0]) return @P@_OK;
  snprintf(fs_last_error, sizeof fs_last_error, "cannot use the GPU: %.480s", device->error);
  return @P@_ERROR_GPU;
}

/* The process that loaded the driver. A forked child lacks the driver's threads, so a call there may wait for ever. */
static _Atomic pid_t fs_driver_process;

static int fs_driver_is_inherited(void) {
  if (!fs_driver_process || fs_driver_process == getpid()) return 0;
  snprintf(fs_last_error, sizeof fs_last_error, "cannot use the GPU: its driver does not survive a fork; fork before the first context is created");
  return 1;
}

static void fs_choose(fs_device *device, int gpu) {
  int count = fs_count_devices(device);
  for (int n = 0; n < count && gpu < 0; n++) {
    fs_description description;
    fs_describe(device, n, &description);
    if (strcmp(description.name, FS_GPU_NAME) == 0) gpu = n;
  }
  if (gpu < 0) gpu = 0;
  if (gpu < count) fs_open(device, gpu);
  else FS_FAIL(device, "the driver has %d devices, so no device %d", count, gpu);
}

/* Queues the calls that have no condition or this one. */
static void fs_run_calls(@p@_context *context, int condition) {
  const fs_port *output_ports = fs_ports + @P@_INPUT_COUNT;
  int step = 0;
  for (const fs_call *call = fs_calls; call->kernel; call = fs_next_call(call, &step)) {
    fs_pointer args[FS_MAX_ARGUMENTS];
    for (int n = 0; n < call->arguments; n++) {
      const fs_slot *slot = &fs_slots[call->first_slot + n];
      size_t start = slot->space == FS_INPUT ? fs_ports[slot->port].at : slot->space == FS_OUTPUT ? output_ports[slot->port].at : 0;
      size_t at = start + (size_t)(slot->at + slot->stride * step);
      args[n] = fs_after(slot->space == FS_WEIGHTS ? context->weights : context->arena, at);
    }
    if (call->condition != FS_ALWAYS && call->condition != condition) continue;
    fs_run_kernel(&context->device, call->kernel, context->functions + call->first_phase, args, fs_after(context->arena, call->shared));
  }
}

int @p@_context_create(const @p@_weights *weights, int gpu, @p@_context **context) {
  if (!weights || !context || gpu < -1) return @P@_ERROR_ARGUMENT;
  *context = NULL;
  if (fs_driver_is_inherited()) return @P@_ERROR_GPU;
  fs_driver_process = getpid();
  @p@_context *created = calloc(1, sizeof *created);
  if (!created) return @P@_ERROR_RESOURCES;
  fs_device *device = &created->device;
  void **function = created->functions;
  fs_choose(device, gpu);
  fs_enter(device);
  created->module = fs_load(device, fs_image, sizeof fs_image);
  for (const fs_call *call = fs_calls; call->kernel; call++)
    for (int n = 0; n < call->kernel->count; n++) *function++ = fs_find(device, created->module, call->kernel->phases[n].name);
  created->weights = fs_reserve(device, FS_WEIGHT_BYTES);
  created->arena = fs_reserve(device, FS_ARENA_BYTES);
  fs_upload(device, created->weights, weights->bytes, FS_WEIGHT_BYTES);
  fs_wait(device);
  if (fs_begin_graph(device)) {
    fs_run_calls(created, FS_IF_CLEAR);
    created->graph = fs_end_graph(device);
  }
  fs_leave(device);
  int code = fs_status(device);
  if (code == @P@_OK) *context = created;
  else @p@_context_destroy(created);
  return code;
}

void @p@_context_destroy(@p@_context *context) {
  if (!context) return;
  if (fs_driver_is_inherited()) {
    free(context);
    return;
  }
  fs_device *device = &context->device;
  fs_enter(device);
  fs_free_graph(device, context->graph);
  for (int n = 0; n < FS_LAUNCHES; n++) fs_forget(device, context->functions[n]);
  fs_unload(device, context->module);
  fs_release(device, context->weights);
  fs_release(device, context->arena);
  fs_leave(device);
  fs_close(device);
  free(context);
}

/* Fetches the outputs and the flags. */
static void fs_fetch(@p@_context *context, void *const *outputs, char *flags) {
  fs_device *device = &context->device;
  const fs_port *output_ports = fs_ports + @P@_INPUT_COUNT;
  for (int n = 0; n < @P@_OUTPUT_COUNT; n++)
    fs_download(device, outputs[n], fs_after(context->arena, output_ports[n].at), output_ports[n].bytes);
  if (FS_FLAGS > 0) fs_download(device, flags, fs_after(context->arena, FS_FLAGS_AT), FS_FLAGS);
  fs_wait(device);
}

int @p@_run(@p@_context *context, const void *const *inputs, void *const *outputs) {
  if (!context || !fs_all_given(inputs, outputs, fs_is_empty)) return @P@_ERROR_ARGUMENT;
  if (fs_driver_is_inherited()) return @P@_ERROR_GPU;
  fs_device *device = &context->device;
  char flags[FS_FLAGS + 1] = {0};
  fs_enter(device);
  for (int n = 0; n < @P@_INPUT_COUNT; n++)
    fs_upload(device, fs_after(context->arena, fs_ports[n].at), inputs[n], fs_ports[n].bytes);
  /* Waiting for each guard would stall the queue. So the network runs as if none were set, and again if one was. */
  if (context->graph) fs_launch_graph(device, context->graph);
  else fs_run_calls(context, FS_IF_CLEAR);
  fs_fetch(context, outputs, flags);
  if (memchr(flags + FS_CHECKS, 1, FS_FLAGS - FS_CHECKS)) {
    fs_run_calls(context, FS_IF_SET);
    fs_fetch(context, outputs, flags);
  }
  fs_leave(device);
  return device->error[0] ? fs_status(device) : fs_index_status(flags);
}

const char *@p@_error_text(int code) {
  switch (code) {
    case @P@_ERROR_ARGUMENT: return "a pointer is null, or the GPU's number is below -1";
    case @P@_ERROR_RESOURCES: return "out of memory";
    case @P@_ERROR_GPU: return fs_last_error;
    default: return fs_common_error_text(code);
  }
}
