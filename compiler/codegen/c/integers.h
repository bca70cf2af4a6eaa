/* Integer arithmetic wraps and never traps. Quotients round down. */
#define FS_WRAP(a, op, b) ((fs_int)((fs_unsigned)(a) op (fs_unsigned)(b)))
#define FS_INTEGERS                                                     \
  FS_INLINE fs_int fs_mod(fs_int a, fs_int b) {                         \
    fs_int r = b == 0 || b == -1 ? 0 : a % b;                           \
    return r != 0 && (r < 0) != (b < 0) ? r + b : r;                    \
  }                                                                     \
  FS_INLINE fs_int fs_div(fs_int a, fs_int b) {                         \
    if (b == 0 || b == -1) return FS_WRAP(a, *, b);                     \
    return a / b - (a % b != 0 && (a < 0) != (b < 0));                  \
  }                                                                     \
  FS_INLINE fs_int fs_pow(fs_int base, fs_int exponent) {               \
    if (exponent < 0 && base != 1 && base != -1) return 0;              \
    fs_int power = 1;                                                   \
    for (fs_unsigned bits = (fs_unsigned)exponent; bits; bits >>= 1) {  \
      if (bits & 1) power = FS_WRAP(power, *, base);                    \
      base = FS_WRAP(base, *, base);                                    \
    }                                                                   \
    return power;                                                       \
  }

/* A float of either width as an integer: cut towards zero, saturating, and 0 for NaN. */
#define FS_TO_INT(x) \
  ((x) != (x) ? 0 : (x) >= 0x1p63f ? FS_INT_MAX : (x) <= -0x1p63f ? -FS_INT_MAX - 1 : (fs_int)(x))

/* The order of a sort: NaN is above infinity, and of equal elements the earlier precedes. */
#define FS_ABOVE(a, b) (!((a) <= (b)) && (b) == (b))
#define FS_BELOW(a, b) FS_ABOVE(b, a)
#define FS_PRECEDES(beats, a, at_a, b, at_b) (beats(a, b) || (!beats(b, a) && (at_a) < (at_b)))
