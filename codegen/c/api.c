/* The public functions. */

struct @p@_weights {
  char *bytes;
};

struct @p@_context {
  fs_pool *pool;
  char *arena, *local;
  const @p@_weights *weights;
};

static int fs_read_weights(FILE *file, char *bytes) {
  uint64_t header[8], sum = 0, checksum = 0;
  if (fread(header, sizeof header, 1, file) != 1 || memcmp(header, fs_weights_header, sizeof header) != 0 ||
      fread(bytes, 1, FS_WEIGHT_BYTES, file) != FS_WEIGHT_BYTES || fgetc(file) != EOF)
    return ferror(file) ? @P@_ERROR_READ : @P@_ERROR_WEIGHTS;
  for (const char *at = bytes; at < bytes + FS_WEIGHT_BYTES; at += 8) {
    uint64_t word;
    memcpy(&word, at, 8);
    sum += word ^ (word >> 32);
    checksum += sum;
  }
  return (checksum ^ sum << 1) == header[3] ? @P@_OK : @P@_ERROR_WEIGHTS;
}

int @p@_weights_load(const char *path, @p@_weights **weights) {
  if (!path || !weights) return @P@_ERROR_ARGUMENT;
  *weights = NULL;
  FILE *file = fopen(path, "rb");
  if (!file) return @P@_ERROR_READ;
  @p@_weights *loaded = calloc(1, sizeof *loaded);
  if (loaded) loaded->bytes = fs_allocate(FS_WEIGHT_BYTES);
  int code = loaded && loaded->bytes ? fs_read_weights(file, loaded->bytes) : @P@_ERROR_RESOURCES;
  fclose(file);
  if (code == @P@_OK) *weights = loaded;
  else @p@_weights_free(loaded);
  return code;
}

void @p@_weights_free(@p@_weights *weights) {
  if (weights) free(weights->bytes);
  free(weights);
}

int @p@_context_create(const @p@_weights *weights, int threads, @p@_context **context) {
  if (!weights || !context || threads < 0 || threads > 1024) return @P@_ERROR_ARGUMENT;
  *context = NULL;
  if (!(FS_CPU_SUPPORTED)) return @P@_ERROR_CPU;
  if (threads == 0) threads = fs_usable_cpus() < FS_THREADS ? fs_usable_cpus() : FS_THREADS;
  @p@_context *created = calloc(1, sizeof *created);
  if (!created) return @P@_ERROR_RESOURCES;
  created->weights = weights;
  created->arena = fs_allocate(FS_ARENA_BYTES);
  created->local = fs_allocate(FS_LOCAL_BYTES * (size_t)threads);
  created->pool = fs_pool_create(threads);
  if (!created->arena || !created->local || !created->pool) {
    @p@_context_destroy(created);
    return @P@_ERROR_RESOURCES;
  }
  fs_pool_set_local(created->pool, created->local, FS_LOCAL_BYTES);
  *context = created;
  return @P@_OK;
}

void @p@_context_destroy(@p@_context *context) {
  if (!context) return;
  if (context->pool) fs_pool_destroy(context->pool);
  free(context->arena);
  free(context->local);
  free(context);
}

int @p@_run(@p@_context *context, const void *const *inputs, void *const *outputs) {
  if (!context || !outputs || (@P@_INPUT_COUNT > 0 && !inputs)) return @P@_ERROR_ARGUMENT;
  for (int n = 0; n < @P@_INPUT_COUNT; n++)
    if (!inputs[n]) return @P@_ERROR_ARGUMENT;
  for (int n = 0; n < @P@_OUTPUT_COUNT; n++)
    if (!outputs[n]) return @P@_ERROR_ARGUMENT;
  const fs_slot *slot = fs_slots;
  fs_pool_enter(context->pool);
  for (const fs_call *call = fs_calls; call->kernel; call++) {
    void *args[FS_MAX_ARGUMENTS];
    for (int n = 0; n < call->arguments; n++, slot++) {
      switch (slot->space) {
        case FS_INPUT: args[n] = (void *)inputs[slot->at]; break;
        case FS_OUTPUT: args[n] = outputs[slot->at]; break;
        case FS_WEIGHTS: args[n] = context->weights->bytes + slot->at; break;
        default: args[n] = context->arena + slot->at;
      }
    }
    fs_pool_run(context->pool, call->kernel, args, context->arena + call->shared);
  }
  fs_pool_leave(context->pool);
  return @P@_OK;
}

const char *@p@_error_text(int code) {
  switch (code) {
    case @P@_OK: return "no error";
    case @P@_ERROR_ARGUMENT: return "a pointer is null, or the thread count is outside 0 to 1024";
    case @P@_ERROR_CPU: return "this CPU lacks the instructions that the network was tuned for (" FS_ISA ")";
    case @P@_ERROR_READ: return "the weights file cannot be read";
    case @P@_ERROR_WEIGHTS: return "the weights file is truncated or damaged, or belongs to another build";
    case @P@_ERROR_RESOURCES: return "out of memory or threads";
    default: return "unknown error code";
  }
}
