/* Integer arithmetic wraps and never traps. Quotients round down. */
#define FS_WRAP(a, op, b) ((fs_int)((fs_unsigned)(a) op (fs_unsigned)(b)))
#define FS_INTEGERS                                                                              \
  FS_INLINE fs_int fs_mod(fs_int a, fs_int b) {                                                  \
    fs_int r = b == 0 || b == -1 ? 0 : a % b;                                                    \
    return r != 0 && (r < 0) != (b < 0) ? r + b : r;                                             \
  }                                                                                              \
  FS_INLINE fs_int fs_div(fs_int a, fs_int b) {                                                  \
    if (b == 0 || b == -1) return FS_WRAP(a, *, b);                                              \
    return a / b - (a % b != 0 && (a < 0) != (b < 0));                                           \
  }                                                                                              \
  FS_INLINE fs_int fs_to_int(float x) {                                                          \
    return x != x ? 0 : x >= 0x1p63f ? FS_INT_MAX : x <= -0x1p63f ? -FS_INT_MAX - 1 : (fs_int)x; \
  }
