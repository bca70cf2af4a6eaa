/* The public functions of contexts. */

struct @p@_context {
  fs_pool *pool;
  char *arena, *local;
  const @p@_weights *weights;
@ranges@  fs_plan plan;
@ranges@  int64_t room;
@ranges@  int has_sizes;
};

int @p@_runs_here(void) { return FS_CPU_SUPPORTED; }

const char *@p@_machine(void) { return FS_MACHINE; }

int @p@_context_create(const @p@_weights *weights, int threads, @p@_context **context) {
  if (!weights || !context || threads < 0 || threads > 1024) return @P@_ERROR_ARGUMENT;
  *context = NULL;
  if (!@p@_runs_here()) return @P@_ERROR_CPU;
  if (threads == 0) threads = fs_usable_cpus() < FS_THREADS ? fs_usable_cpus() : FS_THREADS;
  @p@_context *created = calloc(1, sizeof *created);
  if (!created) return @P@_ERROR_RESOURCES;
  created->weights = weights;
@ranges@  memcpy(created->plan.calls, fs_calls, sizeof fs_calls);
@ranges@  memcpy(created->plan.slots, fs_slots, sizeof fs_slots);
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
@fixed@  if (!context || !fs_all_given(inputs, outputs, fs_is_empty)) return @P@_ERROR_ARGUMENT;
@fixed@  const fs_call *calls = fs_calls;
@fixed@  const fs_slot *slots = fs_slots;
@ranges@  if (context && !context->has_sizes) return @P@_ERROR_SIZE;
@ranges@  if (!context || !fs_all_given(inputs, outputs, context->plan.is_empty)) return @P@_ERROR_ARGUMENT;
@ranges@  const fs_call *calls = context->plan.calls;
@ranges@  const fs_slot *slots = context->plan.slots;
  const char *flags = context->arena + FS_FLAGS_AT;
  fs_pool_enter(context->pool);
  int step = 0;
  for (const fs_call *call = calls; call->kernel; call = fs_next_call(call, &step)) {
    void *args[FS_MAX_ARGUMENTS + 1];
@ranges@    args[call->arguments] = context->plan.sizes;
    for (int n = 0; n < call->arguments; n++) {
      const fs_slot *slot = &slots[call->first_slot + n];
      char *start;
      switch (slot->space) {
        case FS_INPUT: start = (char *)inputs[slot->port]; break;
        case FS_OUTPUT: start = outputs[slot->port]; break;
        case FS_WEIGHTS: start = context->weights->bytes; break;
        default: start = context->arena;
      }
      args[n] = start + (slot->at + slot->stride * step);
    }
    if (call->condition != FS_ALWAYS && call->condition != (flags[call->flag] ? FS_IF_SET : FS_IF_CLEAR)) continue;
    fs_pool_run(context->pool, call->kernel, args, context->arena + call->shared);
  }
  fs_pool_leave(context->pool);
  return fs_index_status(flags);
}

const char *@p@_error_text(int code) {
  switch (code) {
    case @P@_ERROR_ARGUMENT: return "a pointer is null, or the thread count is outside 0 to 1024";
    case @P@_ERROR_CPU: return "this CPU lacks the instructions that the network was tuned for (" FS_ISA ")";
    case @P@_ERROR_RESOURCES: return "out of memory or threads";
@ranges@    case @P@_ERROR_SIZE: return "a size is outside its range or the room of the cache, or the sizes have not been set";
    default: return fs_common_error_text(code);
  }
}
