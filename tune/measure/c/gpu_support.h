/* Multiplies and adds alone, in eight independent chains. The store is never reached, but the compiler cannot know. */
FS_KERNEL(SUPPORT_THREADS) void fs_arithmetic(FS_GLOBAL float *FS_RESTRICT out, fs_unsigned at) {
  float x = 1.0f / (2 + FS_THREAD), a = 0, b = 1, c = 2, d = 3, e = 4, f = 5, g = 6, h = 7;
  for (int n = 0; n < SUPPORT_STEPS; n++) {
    a = a * x + x, b = b * x + x, c = c * x + x, d = d * x + x;
    e = e * x + x, f = f * x + x, g = g * x + x, h = h * x + x;
  }
  if (a + b + c + d + e + f + g + h < 0) out[at / 4] = a;
}
