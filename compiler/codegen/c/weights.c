/* What the public functions for CPUs and for GPUs share. */

struct @p@_weights {
  char *bytes;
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

static int fs_all_given(const void *const *inputs, void *const *outputs, const char *is_empty) {
  if (!outputs || (@P@_INPUT_COUNT > 0 && !inputs)) return 0;
  for (int n = 0; n < @P@_INPUT_COUNT; n++)
    if (!inputs[n] && !is_empty[n]) return 0;
  for (int n = 0; n < @P@_OUTPUT_COUNT; n++)
    if (!outputs[n] && !is_empty[@P@_INPUT_COUNT + n]) return 0;
  return 1;
}

const char *@p@_ports(void) { return @ports@; }

static _Thread_local const char *fs_index_error = "an index is out of range";

/* Kernels clamp a bad index, so a run is safe to finish, and its checks are read at the end. */
static int fs_index_status(const char *flags) {
  for (int n = 0; fs_index_errors[n]; n++) {
    if (!flags[n]) continue;
    fs_index_error = fs_index_errors[n];
    return @P@_ERROR_INDEX;
  }
  return @P@_OK;
}

static const char *fs_common_error_text(int code) {
  switch (code) {
    case @P@_OK: return "no error";
    case @P@_ERROR_READ: return "the weights file cannot be read";
    case @P@_ERROR_WEIGHTS: return "the weights file is truncated or damaged, or belongs to another build";
    case @P@_ERROR_INDEX: return fs_index_error;
    default: return "unknown error code";
  }
}
