/* What kernels and the thread pool share. Compiler built-ins stand in for headers, which are slow to parse. */
typedef double fs_widest_float;
typedef __INT64_TYPE__ fs_int;
typedef __UINT64_TYPE__ fs_unsigned;
typedef unsigned char fs_bool;

/* One top-level loop nest. Each thread runs it over part of [0, chunks), with its own `local` memory. */
typedef void (*fs_phase_fn)(void *const *args, char *shared, char *local, fs_int begin, fs_int end);
typedef struct { fs_phase_fn run; fs_int chunks; } fs_phase;
typedef struct { const fs_phase *phases; fs_int count, shared_bytes, local_bytes; } fs_kernel;

/* The formulas of sizes that vary. A kernel that has any takes the values of the dimensions after its last argument. */
static inline __attribute__((unused)) fs_int fs_least(fs_int a, fs_int b) { return a < b ? a : b; }
static inline __attribute__((unused)) fs_int fs_most(fs_int a, fs_int b) { return a > b ? a : b; }
static inline __attribute__((unused)) fs_int fs_quotient(fs_int a, fs_int b) {
  return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

#if defined(__clang__)
#pragma clang fp contract(fast)
#elif defined(__STRICT_ANSI__)
#pragma GCC optimize("fp-contract=fast")
#endif

/* GCC cannot always see that a buffer is written under the same tests of an index as it is read. */
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#define FS_INLINE static inline __attribute__((always_inline, unused)) FS_TARGET
#define FS_BITS(x) ((union { float number; unsigned bits; }){.number = (x)}.bits)
#define FS_FROM_BITS(x) ((union { float number; unsigned bits; }){.bits = (x)}.number)
#define FS_INT_MAX __INT64_MAX__
#define FS_INF __builtin_inff()
#define FS_NAN __builtin_nanf("")

/* Denormal floats can be a hundred times slower, so the pool's threads flush them to zero. That serves convolutions
   and matrix products. The phases of all other kernels turn it off while they run. */
#if defined(__x86_64__)
#define FS_FLUSH_DENORMALS 0x8040u
static inline fs_unsigned fs_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void fs_set_float_mode(fs_unsigned mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#elif defined(__aarch64__)
#define FS_FLUSH_DENORMALS (1u << 24)
static inline fs_unsigned fs_float_mode(void) {
  fs_unsigned mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static inline void fs_set_float_mode(fs_unsigned mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#define FS_FLUSH_DENORMALS 0u
static inline fs_unsigned fs_float_mode(void) { return 0; }
static inline void fs_set_float_mode(fs_unsigned mode) { (void)mode; }
#endif

/* Returns the mode to go back to. */
static inline fs_unsigned fs_keep_denormals(void) {
  fs_unsigned mode = fs_float_mode();
  fs_set_float_mode(mode & ~(fs_unsigned)FS_FLUSH_DENORMALS);
  return mode;
}
