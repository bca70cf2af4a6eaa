/* What the public functions for CPUs and for GPUs share. */

struct @p@_weights {
  char *bytes;
};

enum { FS_CHECKSUM_WORD = 3 };

/* Any weights in this build's layout will do, so the checksum is compared with the content alone. */
static int fs_fits(const uint64_t *header) {
  for (int n = 0; n < 8; n++)
    if (n != FS_CHECKSUM_WORD && header[n] != fs_weights_header[n]) return 0;
  return 1;
}

static int fs_is_whole(const uint64_t *header, const char *bytes) {
  uint64_t sum = 0, checksum = 0;
  for (const char *at = bytes; at < bytes + FS_WEIGHT_BYTES; at += 8) {
    uint64_t word;
    memcpy(&word, at, 8);
    sum += word ^ (word >> 32);
    checksum += sum;
  }
  return (checksum ^ sum << 1) == header[FS_CHECKSUM_WORD];
}

static int fs_read_file(void *file, char *bytes) {
  uint64_t header[8];
  if (fread(header, sizeof header, 1, file) != 1 || !fs_fits(header) ||
      fread(bytes, 1, FS_WEIGHT_BYTES, file) != FS_WEIGHT_BYTES || fgetc(file) != EOF)
    return ferror(file) ? @P@_ERROR_READ : @P@_ERROR_WEIGHTS;
  return fs_is_whole(header, bytes) ? @P@_OK : @P@_ERROR_WEIGHTS;
}

static int fs_read_memory(void *content, char *bytes) {
  uint64_t header[8];
  memcpy(header, content, sizeof header);
  memcpy(bytes, (const char *)content + sizeof header, FS_WEIGHT_BYTES);
  return fs_fits(header) && fs_is_whole(header, bytes) ? @P@_OK : @P@_ERROR_WEIGHTS;
}

static int fs_new_weights(int (*fill)(void *, char *), void *source, @p@_weights **weights) {
  @p@_weights *loaded = calloc(1, sizeof *loaded);
  if (loaded) loaded->bytes = fs_allocate(FS_WEIGHT_BYTES);
  int code = loaded && loaded->bytes ? fill(source, loaded->bytes) : @P@_ERROR_RESOURCES;
  if (code == @P@_OK) *weights = loaded;
  else @p@_weights_free(loaded);
  return code;
}

int @p@_weights_load(const char *path, @p@_weights **weights) {
  if (!path || !weights) return @P@_ERROR_ARGUMENT;
  *weights = NULL;
  FILE *file = fopen(path, "rb");
  if (!file) return @P@_ERROR_READ;
  int code = fs_new_weights(fs_read_file, file, weights);
  fclose(file);
  return code;
}

int @p@_weights_from_memory(const void *content, size_t size, @p@_weights **weights) {
  if (!content || !weights) return @P@_ERROR_ARGUMENT;
  *weights = NULL;
  if (size != sizeof fs_weights_header + FS_WEIGHT_BYTES) return @P@_ERROR_WEIGHTS;
  return fs_new_weights(fs_read_memory, (void *)content, weights);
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
