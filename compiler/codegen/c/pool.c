/* The thread pool. Its threads spin while a network runs, because waking one takes longer than a small
   kernel, and sleep between runs. A forked child inherits none of them, so its first run starts its own. */

enum {
  FS_SPINS = 2048,        /* pauses before a waiting thread offers its core to others */
  FS_GRAINS = 16,         /* pieces that a thread's share is taken in */
  FS_NEIGHBOURS = 8       /* shares that a finished thread helps with, so that its cost does not grow with the pool */
};

typedef struct fs_pool fs_pool;

/* A cache line of its own keeps one thread's progress from slowing the others. */
typedef struct {
  _Alignas(128) _Atomic fs_int next;
  fs_int end;
  char *local;
  fs_pool *pool;
  pthread_t thread;
} fs_member;

struct fs_pool {
  _Alignas(128) atomic_uint epoch;
  atomic_int active;
  fs_phase_fn run; /* NULL tells the threads to end */
  void *const *args;
  char *shared;
  fs_int grain;
  int threads; /* those of this process, with the caller's */
  int size;    /* the threads that were asked for, and the length of `members` */
  fs_member *members;
  atomic_int *cpus; /* where each thread was last seen */
  _Alignas(128) atomic_int pending;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  uint64_t caller_mode;
  fs_fork_mark *mark; /* down here, so that what every thread reads for a phase stays in one cache line */
};

/* A thread starts on a contiguous share, whose data its cache most likely holds, and then helps slower ones. */
static void fs_work(fs_pool *pool, int self) {
  for (int n = 0; n < pool->threads && n < FS_NEIGHBOURS; n++) {
    fs_member *owner = &pool->members[(self + n) % pool->threads];
    while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
      fs_int begin = atomic_fetch_add_explicit(&owner->next, pool->grain, memory_order_relaxed);
      fs_int end = begin + pool->grain < owner->end ? begin + pool->grain : owner->end;
      if (begin < end) pool->run(pool->args, pool->shared, pool->members[self].local, begin, end);
    }
  }
}

/* The system often wakes a thread on the CPU of the one that woke it, above all in a virtual machine, and is slow
   to part them. The two then take turns while a core lies idle, so the later one moves. */
static void fs_keep_apart(fs_pool *pool, int self) {
  int cpu = fs_current_cpu();
  for (int n = 0; n < self && cpu >= 0; n++) {
    if (atomic_load_explicit(&pool->cpus[n], memory_order_relaxed) != cpu) continue;
    atomic_store_explicit(&pool->cpus[self], cpu, memory_order_relaxed);
    fs_move_away(pool->cpus, pool->threads);
    cpu = fs_current_cpu();
    break;
  }
  if (atomic_load_explicit(&pool->cpus[self], memory_order_relaxed) != cpu)
    atomic_store_explicit(&pool->cpus[self], cpu, memory_order_relaxed);
}

static void *fs_serve(void *argument) {
  fs_member *self = argument;
  fs_pool *pool = self->pool;
  int index = (int)(self - pool->members);
  fs_set_float_mode(fs_float_mode() | FS_FLUSH_DENORMALS);
  for (unsigned seen = 0;; seen++) {
    for (int spins = 0; atomic_load_explicit(&pool->epoch, memory_order_acquire) == seen;) {
      if (spins < FS_SPINS) {
        spins++;
        fs_pause();
      } else if (atomic_load(&pool->active)) {
        sched_yield();
      } else {
        pthread_mutex_lock(&pool->mutex);
        while (!atomic_load(&pool->active)) pthread_cond_wait(&pool->wake, &pool->mutex);
        pthread_mutex_unlock(&pool->mutex);
        spins = 0;
      }
    }
    if (!pool->run) return NULL;
    fs_keep_apart(pool, index);
    fs_work(pool, index);
    atomic_fetch_sub_explicit(&pool->pending, 1, memory_order_release);
  }
}

/* Starts threads until there are `count`, or the system refuses one. It assumes nothing of the pool's state, which a
   fork may have copied in the middle of a run, with the mutex held. */
static void fs_pool_start(fs_pool *pool, int count) {
  atomic_store(&pool->epoch, 0);
  atomic_store(&pool->active, 0);
  memset(&pool->mutex, 0, sizeof pool->mutex);
  memset(&pool->wake, 0, sizeof pool->wake);
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->wake, NULL);
  for (int n = 0; n < pool->size; n++) atomic_store(&pool->cpus[n], -1);
  for (pool->threads = 1; pool->threads < count; pool->threads++) {
    fs_member *member = &pool->members[pool->threads];
    member->pool = pool;
    if (pthread_create(&member->thread, NULL, fs_serve, member) != 0) break;
  }
}

/* Kernels run between fs_pool_enter and fs_pool_leave, on the thread that entered. */
static void fs_pool_enter(fs_pool *pool) {
  if (fs_has_forked(pool->mark)) {
    fs_fork_mark_set(pool->mark);
    /* Fewer threads than were asked for give the same results, so a run need not fail for want of them. */
    fs_pool_start(pool, fs_child_may_start_threads(pool->mark) ? pool->size : 1);
  }
  pool->caller_mode = fs_float_mode();
  fs_set_float_mode(pool->caller_mode | FS_FLUSH_DENORMALS);
  pthread_mutex_lock(&pool->mutex);
  atomic_store(&pool->active, 1);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->mutex);
}

static void fs_pool_leave(fs_pool *pool) {
  atomic_store(&pool->active, 0);
  fs_set_float_mode(pool->caller_mode);
}

static void fs_pool_run(fs_pool *pool, const fs_kernel *kernel, void *const *args, char *shared) {
  for (const fs_phase *phase = kernel->phases; phase < kernel->phases + kernel->count; phase++) {
    if (phase->chunks == 1 || pool->threads == 1) {
      phase->run(args, shared, pool->members[0].local, 0, phase->chunks);
      continue;
    }
    for (int n = 0; n < pool->threads; n++) {
      atomic_store_explicit(&pool->members[n].next, phase->chunks * n / pool->threads, memory_order_relaxed);
      pool->members[n].end = phase->chunks * (n + 1) / pool->threads;
    }
    fs_keep_apart(pool, 0);
    pool->run = phase->run;
    pool->args = args;
    pool->shared = shared;
    pool->grain = (phase->chunks - 1) / (pool->threads * FS_GRAINS) + 1;
    atomic_store_explicit(&pool->pending, pool->threads - 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&pool->epoch, 1, memory_order_release);
    fs_work(pool, 0);
    for (int spins = 0; atomic_load_explicit(&pool->pending, memory_order_acquire) != 0;) {
      if (spins < FS_SPINS) {
        spins++;
        fs_pause();
      } else {
        sched_yield();
      }
    }
  }
}

static void fs_pool_free(fs_pool *pool) {
  fs_fork_mark_destroy(pool->mark);
  free(pool->members);
  free(pool->cpus);
  free(pool);
}

static void fs_pool_destroy(fs_pool *pool) {
  /* A child that never ran has no threads to join, and destroying `wake` would wait for its parent's. */
  if (!fs_has_forked(pool->mark)) {
    pool->run = NULL;
    atomic_fetch_add(&pool->epoch, 1);
    fs_pool_enter(pool);
    for (int n = 1; n < pool->threads; n++) pthread_join(pool->members[n].thread, NULL);
    fs_pool_leave(pool);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->mutex);
  }
  fs_pool_free(pool);
}

/* The caller is one of the `threads`. Returns NULL if memory or threads run out. */
static fs_pool *fs_pool_create(int threads) {
  fs_pool *pool = fs_allocate(sizeof *pool);
  if (!pool) return NULL;
  memset(pool, 0, sizeof *pool);
  pool->size = threads;
  pool->mark = fs_fork_mark_create();
  pool->members = fs_allocate(sizeof *pool->members * (size_t)threads);
  pool->cpus = fs_allocate(sizeof *pool->cpus * (size_t)threads);
  if (!pool->mark || !pool->members || !pool->cpus) {
    fs_pool_free(pool);
    return NULL;
  }
  memset(pool->members, 0, sizeof *pool->members * (size_t)threads);
  fs_pool_start(pool, threads);
  if (pool->threads < threads) {
    fs_pool_destroy(pool);
    return NULL;
  }
  return pool;
}

/* Gives each thread `bytes` of `memory`. */
static void fs_pool_set_local(fs_pool *pool, char *memory, size_t bytes) {
  for (int n = 0; n < pool->size; n++) pool->members[n].local = memory + bytes * (size_t)n;
}
