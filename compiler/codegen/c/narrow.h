/* The functions of words.h on vectors. wN holds N words.

   Where compilers do not find an instruction by themselves it is written in assembly, which needs no header and no
   flag. Each such function also has a portable form with the same results. */
#define FS_WORDS(N) typedef unsigned w##N __attribute__((vector_size(4 * N), aligned(4), may_alias));
#define FS_SPLAT_WORD(N, x) ((x) + (w##N){0})
#define FS_FLOATS(N, x) __builtin_convertvector((m##N)(x), v##N)
#define FS_INTS(N, x) ((w##N)__builtin_convertvector(x, m##N))
#define FS_EACH(N, statement) for (int n = 0; n < N; n++) statement
/* The operand in memory of so many bytes. */
#define FS_BYTES_AT(p, count) (*(char(*)[count])(p))

#if FS_X86_BITS
#if FS_X86_BITS == 512
#define FS_REGISTER "v"
#define FS_ROUNDING(mode) "vrndscaleps $" #mode ", %1, %0"
#define FS_PACK(N, p, x) __asm__("vpmovdb %1, %0" : "=m"(FS_BYTES_AT(p, N)) : "v"(x))
#else
#define FS_REGISTER "x"
#define FS_ROUNDING(mode) "vroundps $" #mode ", %1, %0"
#define FS_PACK(N, p, x) FS_PACK##N(p, x)
#define FS_PACK4(p, x) __asm__("vpackusdw %1, %1, %1\nvpackuswb %1, %1, %1\nvmovd %1, %0" : "=m"(FS_BYTES_AT(p, 4)), "+x"(x))
#define FS_PACK8(p, x)                                                                              \
  w4 high;                                                                                          \
  __asm__("vextracti128 $1, %2, %1\nvpackusdw %1, %x2, %1\nvpackuswb %1, %1, %1\nvmovq %1, %0" \
          : "=m"(FS_BYTES_AT(p, 8)), "=&x"(high) : "x"(x))
#endif
#define FS_WIDEN(N, instruction, y, p) __asm__(instruction " %1, %0" : "=" FS_REGISTER(y) : "m"(FS_BYTES_AT(p, N * sizeof *p)))
#define FS_WIDEN_BYTES(N, y, p) FS_WIDEN(N, "vpmovzxbd", y, p)
#define FS_WIDEN_SHORTS(N, y, p) FS_WIDEN(N, "vpmovzxwd", y, p)
#define FS_WIDEN_HALVES(N, y, p) FS_WIDEN(N, "vcvtph2ps", y, p)
#define FS_NEAREST(N, x) __asm__(FS_ROUNDING(8) : "=" FS_REGISTER(x) : FS_REGISTER(x))
/* A NaN gives the second operand of a maximum, which is the 0. */
#define FS_SATURATE(N, x)                                                                                    \
  __asm__("vmaxps %2, %1, %0" : "=" FS_REGISTER(x) : FS_REGISTER(x), FS_REGISTER(FS_SPLAT(N, 0.0f)));      \
  __asm__("vminps %2, %1, %0" : "=" FS_REGISTER(x) : FS_REGISTER(x), FS_REGISTER(FS_SPLAT(N, 255.0f)));    \
  __asm__(FS_ROUNDING(11) : "=" FS_REGISTER(x) : FS_REGISTER(x))
#else
#define FS_PACK(N, p, x) FS_EACH(N, p[n] = (unsigned char)x[n])
#define FS_WIDEN_BYTES(N, y, p) FS_EACH(N, y[n] = p[n])
#define FS_WIDEN_SHORTS(N, y, p) FS_EACH(N, y[n] = p[n])
#define FS_WIDEN_HALVES(N, y, p) FS_EACH(N, y[n] = fs_from_half(p[n]))
/* Adding 2^23 leaves no bits for a fraction, and a float from there on has none. */
#define FS_NEAREST(N, x)                                                                            \
  v##N size = (v##N)((m##N)x & 0x7fffffff);                                                         \
  x = FS_BLEND(N, size < 0x1p23f, (m##N)(size + 0x1p23f - 0x1p23f) | ((m##N)x & (-0x7fffffff - 1)), x)
#define FS_SATURATE(N, x) x = FS_FLOATS(N, FS_INTS(N, FS_BLEND(N, x > 255.0f, FS_SPLAT(N, 255.0f), (x > 0.0f) & (m##N)x)))
#endif

#define FS_ROUND(N) FS_INLINE v##N fs_round##N(v##N x) { FS_NEAREST(N, x); return x; }
#define FS_TOBYTE(N) FS_INLINE v##N fs_tobyte##N(v##N x) { FS_SATURATE(N, x); return x; }

#define FS_UINT8(N)                                                                                                  \
  FS_INLINE v##N fs_load_uint8_##N(const unsigned char *p) { w##N y = {0}; FS_WIDEN_BYTES(N, y, p); return FS_FLOATS(N, y); } \
  FS_INLINE void fs_store_uint8_##N(unsigned char *p, v##N x) { w##N y = FS_INTS(N, x); FS_PACK(N, p, y); }
/* Halves are weights, which only a schedule's copy stores. */
#define FS_FLOAT16(N)                                                                                            \
  FS_INLINE v##N fs_load_float16_##N(const unsigned short *p) { v##N y = {0}; FS_WIDEN_HALVES(N, y, p); return y; } \
  FS_INLINE void fs_store_float16_##N(unsigned short *p, v##N x) { FS_EACH(N, p[n] = fs_half_bits(x[n])); }
#define FS_BFLOAT16(N)                                                                                                        \
  FS_INLINE v##N fs_load_bfloat16_##N(const unsigned short *p) { w##N y = {0}; FS_WIDEN_SHORTS(N, y, p); return (v##N)(y << 16); } \
  FS_INLINE void fs_store_bfloat16_##N(unsigned short *p, v##N x) { FS_EACH(N, p[n] = fs_bfloat_bits(x[n])); }

#define FS_PAIR(N)                                                                      \
  FS_INLINE w##N fs_nearest_bfloat##N(v##N x) {                                         \
    w##N rounded = (w##N)x + 0x7fff + ((w##N)x >> 16 & 1);                              \
    return (w##N)FS_BLEND(N, x != x, FS_SPLAT_WORD(N, 0x7fc00000u), rounded);           \
  }                                                                                     \
  FS_INLINE w##N fs_pair##N(v##N low, v##N high) {                                      \
    return fs_nearest_bfloat##N(low) >> 16 | (fs_nearest_bfloat##N(high) & 0xffff0000u); \
  }

/* With 16 lanes, a permutation looks the low four bits up in one step. */
#define FS_NIBBLE_VALUES(N, y, bits) y = FS_FLOATS(N, (bits & 15) - 8)
#define FS_NIBBLE_VALUES4 FS_NIBBLE_VALUES
#define FS_NIBBLE_VALUES8 FS_NIBBLE_VALUES
#if FS_X86_BITS == 512
#define FS_NIBBLE_VALUES16(N, y, bits) \
  __asm__("vpermps %2, %1, %0" : "=v"(y) : "v"(bits), "v"((v16){-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7}))
#else
#define FS_NIBBLE_VALUES16 FS_NIBBLE_VALUES
#endif
#define FS_NIBBLE(N)                                       \
  FS_INLINE v##N fs_nibble##N(w##N word, w##N position) {  \
    w##N bits = word >> 4 * (position & 7);                \
    v##N y;                                                \
    FS_NIBBLE_VALUES##N(N, y, bits);                       \
    return y;                                              \
  }

#define FS_PAIR_DOT(N)                                                                                     \
  FS_INLINE v##N fs_pair_dot##N(v##N sum, w##N a, w##N b) {                                                \
    return sum + (v##N)(a & 0xffff0000u) * (v##N)(b & 0xffff0000u) + (v##N)(a << 16) * (v##N)(b << 16);   \
  }

#if FS_X86_BITS
/* AVX2's own instruction for bytes saturates its sums at 16 bits. So the even and the odd bytes are widened first. */
#define FS_BYTE_DOT(N)                                                                                                   \
  FS_INLINE w##N fs_byte_dot##N(w##N sum, w##N a, w##N b) {                                                              \
    typedef short halves __attribute__((vector_size(4 * N)));                                                            \
    w##N even, odd;                                                                                                      \
    __asm__("vpmaddwd %2, %1, %0" : "=" FS_REGISTER(even) : FS_REGISTER(a & 0xff00ffu), FS_REGISTER((halves)(b << 8) >> 8)); \
    __asm__("vpmaddwd %2, %1, %0" : "=" FS_REGISTER(odd) : FS_REGISTER(a >> 8 & 0xff00ffu), FS_REGISTER((halves)b >> 8));  \
    return sum + (even + odd);                                                                                           \
  }
#define FS_DOT_BY(N, name, type, instruction, kind) \
  FS_INLINE type name##N(type sum, w##N a, w##N b) { __asm__(instruction " %2, %1, %0" : "+" kind(sum) : kind(a), kind(b)); return sum; }
/* Without the prefix, an assembler would take AVX-512's encoding. */
#define FS_BYTE_DOT_AVXVNNI(N) FS_DOT_BY(N, fs_byte_dot, w##N, "%{vex%} vpdpbusd", "x")
#define FS_BYTE_DOT_AVX512VNNI(N) FS_DOT_BY(N, fs_byte_dot, w##N, "vpdpbusd", "v")
#define FS_PAIR_DOT_AVX512BF16(N) FS_DOT_BY(N, fs_pair_dot, v##N, "vdpbf16ps", "v")
#else
#define FS_BYTE_DOT(N)                                                                                 \
  FS_INLINE w##N fs_byte_dot##N(w##N sum, w##N a, w##N b) {                                            \
    sum += (a & 255) * (w##N)((m##N)(b << 24) >> 24) + (a >> 8 & 255) * (w##N)((m##N)(b << 16) >> 24); \
    return sum + (a >> 16 & 255) * (w##N)((m##N)(b << 8) >> 24) + (a >> 24) * (w##N)((m##N)b >> 24);   \
  }
#define FS_BYTE_DOT_AVXVNNI FS_BYTE_DOT
#define FS_BYTE_DOT_AVX512VNNI FS_BYTE_DOT
#define FS_PAIR_DOT_AVX512BF16 FS_PAIR_DOT
#endif

#ifdef __aarch64__
/* Both operands of `sdot` are signed. So 128 is taken off each unsigned byte, and its products are added back. */
#define FS_SDOT(sum, a, b) __asm__(".arch armv8.2-a+dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b))
#define FS_BYTE_DOT_DOTPROD(N)                               \
  FS_INLINE w##N fs_byte_dot##N(w##N sum, w##N a, w##N b) {  \
    w##N tops = {0};                                         \
    FS_SDOT(tops, FS_SPLAT_WORD(N, 0x80808080u), b);         \
    FS_SDOT(sum, a ^ 0x80808080u, b);                        \
    return sum - tops;                                       \
  }
#else
#define FS_BYTE_DOT_DOTPROD FS_BYTE_DOT
#endif
