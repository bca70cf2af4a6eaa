/* What kernels and the thread pool share. Compiler built-ins stand in for headers, which are slow to parse. */
typedef __INT64_TYPE__ fs_int;
typedef __UINT64_TYPE__ fs_unsigned;
typedef unsigned char fs_bool;

/* One top-level loop nest. Each thread runs it over part of [0, chunks), with its own `local` memory. */
typedef void (*fs_phase_fn)(void *const *args, char *shared, char *local, fs_int begin, fs_int end);
typedef struct { fs_phase_fn run; fs_int chunks; } fs_phase;
typedef struct { const fs_phase *phases; fs_int count, shared_bytes, local_bytes; } fs_kernel;

#if defined(__clang__)
#pragma clang fp contract(fast)
#elif defined(__STRICT_ANSI__)
#pragma GCC optimize("fp-contract=fast")
#endif

#define FS_INLINE static inline __attribute__((always_inline, unused)) FS_TARGET
#define FS_INT_MAX __INT64_MAX__
#define FS_INF __builtin_inff()
#define FS_NAN __builtin_nanf("")
