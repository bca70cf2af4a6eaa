/* What both drivers share. */

FS_PRIVATE void *fs_allocate(size_t bytes) { return malloc(bytes + 1); }

FS_PRIVATE fs_pointer fs_after(fs_pointer pointer, size_t bytes) {
  pointer.at += bytes;
  return pointer;
}

/* Queues a task's kernels. There is one of `functions` for each phase. */
FS_PRIVATE void fs_run_kernel(fs_device *device, const fs_kernel *kernel, void *const *functions, const fs_pointer *args,
                              fs_pointer working) {
  for (const fs_phase *phase = kernel->phases; phase < kernel->phases + kernel->count; phase++) {
    fs_pointer pointers[phase->count];
    for (int n = 0; n < phase->count; n++) {
      fs_parameter parameter = phase->parameters[n];
      pointers[n] = parameter.argument < 0 ? fs_after(working, parameter.at) : args[parameter.argument];
    }
    fs_launch(device, *functions++, phase->blocks, phase->threads, phase->count, pointers);
  }
}
