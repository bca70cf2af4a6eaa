/* Single narrow numbers, and words that hold several. In a register a narrow number is a float. */
FS_INLINE float fs_from_bfloat(unsigned bits) { return FS_FROM_BITS(bits << 16); }

/* Moves the exponent by the difference of the two biases. A denormal half is first made normal, since denormal floats
   may be flushed. */
FS_INLINE float fs_from_half(unsigned bits) {
  unsigned exponent = bits & 0x7c00u, moved = ((bits & 0x7fffu) << 13) + (112u << 23);
  float size = exponent == 0x7c00u ? FS_FROM_BITS(moved + (112u << 23))
               : exponent == 0     ? FS_FROM_BITS(moved + (1u << 23)) - 0x1p-14f
                                   : FS_FROM_BITS(moved);
  return FS_FROM_BITS(FS_BITS(size) | (bits & 0x8000u) << 16);
}

/* These two take a value that has been rounded to their type. */
FS_INLINE unsigned short fs_bfloat_bits(float x) { return (unsigned short)(x != x ? 0x7fc0u : FS_BITS(x) >> 16); }
FS_INLINE unsigned short fs_half_bits(float x) {
  unsigned size = FS_BITS(x) & 0x7fffffffu;
  unsigned bits = x != x                ? 0x7e00u
                  : size == 0x7f800000u ? 0x7c00u
                  : size < (113u << 23) ? (unsigned)(FS_FROM_BITS(size) * 0x1p24f)
                                        : (size - (112u << 23)) >> 13;
  return (unsigned short)(bits | (FS_BITS(x) >> 16 & 0x8000u));
}

FS_INLINE float fs_tobyte1(float x) { return x >= 255.0f ? 255.0f : x > 0.0f ? (float)(int)x : 0.0f; }

FS_INLINE unsigned fs_nearest_bfloat(float x) {
  return x != x ? 0x7fc0u : (FS_BITS(x) + 0x7fffu + (FS_BITS(x) >> 16 & 1u)) >> 16;
}
FS_INLINE unsigned fs_pair1(float low, float high) { return fs_nearest_bfloat(low) | fs_nearest_bfloat(high) << 16; }

FS_INLINE float fs_pair_dot1(float sum, unsigned a, unsigned b) {
  return sum + fs_from_bfloat(a >> 16) * fs_from_bfloat(b >> 16) + fs_from_bfloat(a) * fs_from_bfloat(b);
}

FS_INLINE unsigned fs_byte_dot1(unsigned sum, unsigned a, unsigned b) {
  for (int at = 0; at < 32; at += 8) sum += (a >> at & 255u) * (unsigned)(int)(signed char)(b >> at);
  return sum;
}

FS_INLINE float fs_nibble1(unsigned word, unsigned position) { return (float)((int)(word >> 4 * (position & 7u) & 15u) - 8); }
