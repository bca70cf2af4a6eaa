/* Rounding to what float16 and bfloat16 hold. vectors.h has the same for a CPU, and explains it. */
FS_INLINE float fs_tohalf(float x) {
  float size = FS_MATH(fabs)(x), shift = FS_MATH(fmax)(FS_FROM_BITS(FS_BITS(x) & 0x7f800000u), 0x1p-14f) * 0x1p13f;
  return FS_MATH(copysign)(size >= 65520.0f ? FS_INF : size + shift - shift, x);
}

FS_INLINE float fs_tobfloat(float x) {
  return x != x ? x : FS_FROM_BITS((FS_BITS(x) + 0x7fffu + (FS_BITS(x) >> 16 & 1u)) & 0xffff0000u);
}
