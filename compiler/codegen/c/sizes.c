/* The public functions of a library whose sizes vary. */

int @p@_set_sizes(@p@_context *context, const int64_t *sizes) {
  if (!context || !sizes) return @P@_ERROR_ARGUMENT;
  fs_plan *plan = &context->plan;
  context->has_sizes = 0;
  if (!FS_ALLOWS(sizes) || (context->room && FS_PRESENT_ROWS(sizes) > context->room)) return @P@_ERROR_SIZE;
  for (int n = 0; n < @P@_SIZE_COUNT; n++) plan->sizes[n] = sizes[n];
  plan->sizes[@P@_SIZE_COUNT] = context->room ? context->room - FS_PAST_ROWS(sizes) : 0;
  plan->sizes[@P@_SIZE_COUNT + 1] = context->room ? context->room - FS_PRESENT_ROWS(sizes) : 0;
  fs_fit(plan);
  for (int port = 0; port < @P@_INPUT_COUNT + @P@_OUTPUT_COUNT; port++) {
    plan->is_empty[port] = 0;
    for (int n = fs_shape_starts[port]; n < fs_shape_starts[port + 1]; n++) plan->is_empty[port] |= !plan->extents[n];
  }
  context->has_sizes = 1;
  return @P@_OK;
}

int @p@_set_cache_room(@p@_context *context, int64_t rows) {
  if (!context) return @P@_ERROR_ARGUMENT;
  context->has_sizes = 0;
  if (rows < 0 || rows > FS_MAX_ROOM) return @P@_ERROR_SIZE;
  context->room = rows;
  return @P@_OK;
}

static int fs_shape(const @p@_context *context, int port, int64_t *shape) {
  if (!context || !shape) return @P@_ERROR_ARGUMENT;
  if (!context->has_sizes) return @P@_ERROR_SIZE;
  for (int n = fs_shape_starts[port]; n < fs_shape_starts[port + 1]; n++) *shape++ = context->plan.extents[n];
  return @P@_OK;
}

int @p@_input_shape(const @p@_context *context, int input, int64_t *shape) {
  return input < 0 || input >= @P@_INPUT_COUNT ? @P@_ERROR_ARGUMENT : fs_shape(context, input, shape);
}

int @p@_output_shape(const @p@_context *context, int output, int64_t *shape) {
  if (output < 0 || output >= @P@_OUTPUT_COUNT) return @P@_ERROR_ARGUMENT;
  return fs_shape(context, @P@_INPUT_COUNT + output, shape);
}
