/* vN holds N floats at any alignment, and mN the result of comparing two of them. */
#define FS_VECTOR(N)                                                           \
  typedef float v##N __attribute__((vector_size(4 * N), aligned(4), may_alias)); \
  typedef int m##N __attribute__((vector_size(4 * N)));
#define FS_SPLAT(N, x) ((x) - (v##N){0})
#define FS_BLEND(N, mask, a, b) ((v##N)(((mask) & (m##N)(a)) | (~(mask) & (m##N)(b))))

/* `other` where it is BEYOND `kept` or NaN. In a reduction only two short instructions then wait for the step before. */
#ifdef __x86_64__
#define FS_EXTREME16(NAME, BEYOND, other, kept) __extension__({                                                 \
  v16 fs_extreme = (kept);                                                                                      \
  __asm__("vcmpunordps %1, %1, %%k1\n\tv" NAME "ps %0, %1, %0\n\tvmovaps %1, %0%{%%k1%}"                        \
          : "+&v"(fs_extreme) : "v"((v16)(other)) : "k1");                                                      \
  fs_extreme; })
#else
#define FS_EXTREME16(NAME, BEYOND, other, kept) FS_BLEND(16, (other BEYOND kept) | (other != other), other, kept)
#endif

/* exp(x) = 2^n exp(r) with |r| <= ln(2) / 2. Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits. */
#define FS_EXP_PARTS(N, x)                                                                                      \
  v##N shifted = x * 1.44269504f + 0x1.8p23f, n = shifted - 0x1.8p23f;                                          \
  v##N r = x - n * 0.693145752f - n * 1.42860682e-6f;                                                           \
  v##N p = (((r * 0.00137513146f + 0.00836894767f) * r + 0.0416695378f) * r + 0.166665182f) * r + 0.499999886f; \
  v##N y = p * (r * r) + r + 1.0f;

/* 2^n is applied in two halves, so that overflow gives infinity and underflow zero; NaN passes through. */
#define FS_EXP_IN_HALVES(N)                                                                                     \
  FS_INLINE v##N fs_exp##N(v##N x) {                                                                            \
    typedef unsigned bits __attribute__((vector_size(4 * N)));                                                  \
    m##N tiny = x < -104.0f;                                                                                    \
    x = FS_BLEND(N, x > 89.0f, FS_SPLAT(N, 89.0f), (v##N)(~tiny & (m##N)x));                                    \
    FS_EXP_PARTS(N, x)                                                                                          \
    m##N power = (m##N)((bits)shifted - 0x4b400000u), half = power >> 1;                                        \
    y = y * (v##N)((bits)(half + 127) << 23);                                                                   \
    return (v##N)(~tiny & (m##N)(y * (v##N)((bits)(power - half + 127) << 23)));                                \
  }

/* AVX-512 scales in one instruction. Its minimum and maximum give a NaN in their first operand back, and the mask spares
   it an underflow, which is slow. */
#define FS_EXP_BY_SCALING(N)                                                                                    \
  FS_INLINE v##N fs_exp##N(v##N x) {                                                                            \
    v##N least = FS_SPLAT(N, -104.0f), clamped;                                                                 \
    __asm__("vminps %1, %2, %0" : "=v"(x) : "v"(x), "v"(FS_SPLAT(N, 89.0f)));                                   \
    __asm__("vmaxps %1, %2, %0" : "=v"(clamped) : "v"(x), "v"(least));                                          \
    FS_EXP_PARTS(N, clamped)                                                                                    \
    __asm__("vcmpnltps %4, %3, %%k1\n\tvscalefps %2, %1, %0%{%%k1%}%{z%}"                                       \
            : "=v"(y) : "v"(y), "v"(n), "v"(x), "v"(least) : "k1");                                             \
    return y;                                                                                                   \
  }

#define FS_EXP(N) FS_EXP_##N(N)
#define FS_EXP_4 FS_EXP_IN_HALVES
#define FS_EXP_8 FS_EXP_IN_HALVES
#ifdef __x86_64__
#define FS_EXP_16 FS_EXP_BY_SCALING
#else
#define FS_EXP_16 FS_EXP_IN_HALVES
#endif

/* An odd function that is x P(x^2) / Q(x^2) up to LIMIT and, in floats, exactly +-1 beyond. The coefficients
   are minimax fits; the relative error stays under 4e-7. */
#define FS_SATURATING(N, NAME, LIMIT, P, Q)                                        \
  FS_INLINE v##N NAME##N(v##N x) {                                                 \
    v##N z = x * x, y = x * (P) / (Q);                                             \
    m##N one = ((m##N)x & (-0x7fffffff - 1)) | 0x3f800000;                         \
    return FS_BLEND(N, (z >= LIMIT * LIMIT) | (y * y > 1.0f), (v##N)one, y);       \
  }
#define FS_ERF(N)                                                                                                 \
  FS_SATURATING(N, fs_erf, 3.9f,                                                                                  \
    ((((z * 2.0664686e-6f + 2.85063084e-4f) * z + 0.00373838097f) * z + 0.0526681915f) * z + 0.189667627f) * z + 1.12837911f, \
    ((((z * 3.82700164e-5f + 0.00115738483f) * z + 0.0149143469f) * z + 0.113819294f) * z + 0.501421332f) * z + 1.0f)
#define FS_TANH(N)                                                                              \
  FS_SATURATING(N, fs_tanh, 9.0f,                                                               \
    (((z * 1.33546791e-8f + 2.06090972e-5f) * z + 0.00349558913f) * z + 0.133810267f) * z + 1.0f, \
    (((z * 7.77656567e-7f + 3.28563619e-4f) * z + 0.0258769859f) * z + 0.467143416f) * z + 1.0f)

/* Rounds to what float16 holds. Adding 2^13 times the power of two below |x| leaves 11 bits of it, and no power is
   less than float16's least normal one. From 65520 on the result is infinite. */
#define FS_TOHALF(N)                                                                    \
  FS_INLINE v##N fs_tohalf##N(v##N x) {                                                 \
    v##N size = (v##N)((m##N)x & 0x7fffffff), power = (v##N)((m##N)x & 0x7f800000);     \
    v##N shift = FS_BLEND(N, power > 0x1p-14f, power, FS_SPLAT(N, 0x1p-14f)) * 0x1p13f; \
    v##N y = FS_BLEND(N, size >= 65520.0f, FS_SPLAT(N, FS_INF), size + shift - shift);  \
    return (v##N)((m##N)y | ((m##N)x & (-0x7fffffff - 1)));                             \
  }

/* Rounds to what bfloat16 holds, which is the upper half of the bits. Ties go to the even one. */
#define FS_TOBFLOAT(N)                                                     \
  FS_INLINE v##N fs_tobfloat##N(v##N x) {                                  \
    typedef unsigned bits __attribute__((vector_size(4 * N)));             \
    bits rounded = ((bits)x + 0x7fff + ((bits)x >> 16 & 1)) & 0xffff0000u; \
    return FS_BLEND(N, x != x, x, rounded);                                \
  }
