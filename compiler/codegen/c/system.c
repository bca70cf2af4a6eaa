/* Everything that differs between systems and processors. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Memory aligned for vectors, and on huge pages where it is large enough to gain from them. */
static void *fs_allocate(size_t bytes) {
  size_t huge = (size_t)2 << 20, alignment = bytes >= huge / 2 ? huge : 128;
  void *memory = NULL;
  bytes = (bytes / alignment + 1) * alignment;
  if (posix_memalign(&memory, alignment, bytes) != 0) return NULL;
#ifdef MADV_HUGEPAGE
  if (alignment == huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

/* The CPUs that the calling thread may run on. Threads that it starts inherit the same mask. */
static __attribute__((unused)) int fs_usable_cpus(void) {
#ifdef CPU_COUNT
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
#endif
  long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? (int)online : 1;
}

/* fs_move_away takes the calling thread to a CPU of its mask that is not among the `count` in `taken`, and then
   gives it its mask back. */
#ifdef CPU_COUNT
static int fs_current_cpu(void) { return sched_getcpu(); }
static void fs_move_away(atomic_int *taken, int count) {
  cpu_set_t mask, others;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return;
  others = mask;
  for (int n = 0; n < count; n++) {
    int cpu = atomic_load_explicit(&taken[n], memory_order_relaxed);
    if (cpu >= 0 && cpu < CPU_SETSIZE) CPU_CLR(cpu, &others);
  }
  if (CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof mask, &mask);
}
#else
static int fs_current_cpu(void) { return -1; }
static void fs_move_away(atomic_int *taken, int count) { (void)taken, (void)count; }
#endif

/* Tells the process that set it from any that was forked from that one. A handler for pthread_atfork would miss
   _Fork and clone, and on some systems outlive a library that is closed. */
typedef struct {
  pid_t process;
  int is_wiped; /* whether a child finds this memory zeroed, which needs no system call and outlasts a reused pid */
} fs_fork_mark;

/* qemu-user accepts all advice, even nonsense, and follows none. */
static int fs_is_emulated(fs_fork_mark *mark) { return madvise(mark, sizeof *mark, -1) == 0; }

static void fs_fork_mark_set(fs_fork_mark *mark) {
  mark->process = getpid();
#ifdef MADV_WIPEONFORK
  mark->is_wiped = !fs_is_emulated(mark) && madvise(mark, sizeof *mark, MADV_WIPEONFORK) == 0;
#endif
}

static int fs_has_forked(const fs_fork_mark *mark) { return !mark->is_wiped && mark->process != getpid(); }

/* Advice holds for whole pages, so a mark has one to itself. Returns NULL if memory runs out. */
static fs_fork_mark *fs_fork_mark_create(void) {
  void *page = mmap(NULL, sizeof(fs_fork_mark), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return NULL;
  fs_fork_mark_set(page);
  return page;
}

static void fs_fork_mark_destroy(fs_fork_mark *mark) {
  if (mark) munmap(mark, sizeof *mark);
}

#if defined(__SANITIZE_THREAD__)
#define FS_THREAD_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define FS_THREAD_SANITIZER 1
#endif
#endif
#ifndef FS_THREAD_SANITIZER
#define FS_THREAD_SANITIZER 0
#endif

/* ThreadSanitizer and qemu-user 7.2 kill a child that starts a thread, if its parent had several. */
static int fs_child_may_start_threads(fs_fork_mark *mark) { return !FS_THREAD_SANITIZER && !fs_is_emulated(mark); }

static void fs_pause(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

/* Whether the processor has each of the instructions for narrow products. */
#if defined(__x86_64__)
static __attribute__((unused)) unsigned fs_feature_bits(unsigned part, int in_ecx) {
  unsigned a = 7, b, c = part, d;
  __asm__("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
  return in_ecx ? c : a;
}
#define FS_HAS_AVXVNNI (fs_feature_bits(1, 0) >> 4 & 1)
#define FS_HAS_AVX512BF16 (fs_feature_bits(1, 0) >> 5 & 1)
#define FS_HAS_AVX512VNNI (fs_feature_bits(0, 1) >> 11 & 1)
#else
/* Kernels take their portable forms on another architecture. */
#define FS_HAS_AVXVNNI 1
#define FS_HAS_AVX512BF16 1
#define FS_HAS_AVX512VNNI 1
#endif
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#define FS_HAS_DOTPROD (getauxval(AT_HWCAP) >> 20 & 1)
#else
#define FS_HAS_DOTPROD 1
#endif
