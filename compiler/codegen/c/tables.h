
enum { FS_INPUT, FS_OUTPUT, FS_WEIGHTS, FS_ARENA };
enum { FS_ALWAYS, FS_IF_CLEAR, FS_IF_SET };

/* An argument. It lies `at` bytes into its space, and `stride` bytes further at each step of a repeat. */
typedef struct {
  int space, port;
  int64_t at, stride;
} fs_slot;

/* A call. The last of a repeat has the number of calls to go `back`, and of `steps`. */
typedef struct {
  const fs_kernel *kernel;
  int first_slot, arguments, first_phase;
  size_t shared;
  int condition, flag, back, steps;
} fs_call;

static const fs_call *fs_next_call(const fs_call *call, int *step) {
  if (!call->steps) return call + 1;
  *step = (*step + 1) % call->steps;
  return *step ? call - call->back : call + 1;
}

