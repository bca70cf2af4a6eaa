/* Noticing that the system took a core away during a run.

   The pool's threads spin through a run, so each one's own clock keeps up with the wall's unless it was set aside. */

/* A run is stalled if a thread lost this much, and a twentieth of the run. */
#define LEAST_STALL 30000ll
/* Runs are repeated for at most this long on end, and over time for at most a quarter of it. A machine that is always
   busy then still gets its timings. */
#define MOST_PATIENCE 150000000ll

typedef struct { long long wall, threads[1024]; } clocks;

static void read_clocks(clocks *read) {
  read->wall = now();
#ifdef __linux__
  for (int n = 0; n < pool->threads; n++) {
    clockid_t clock = CLOCK_THREAD_CPUTIME_ID;
    if (n > 0) pthread_getcpuclockid(pool->members[n].thread, &clock);
    read->threads[n] = nanoseconds_of(clock);
  }
#else
  for (int n = 0; n < pool->threads; n++) read->threads[n] = read->wall;
#endif
}

/* The most that any thread has lost since `before`, if that is a stall for a run of this `time`, and else 0. */
static long long stall_since(const clocks *before, long long time) {
  clocks after;
  read_clocks(&after);
  long long most = 0;
  for (int n = 0; n < pool->threads; n++) {
    long long lost = (after.wall - before->wall) - (after.threads[n] - before->threads[n]);
    if (lost > most) most = lost;
  }
  return most > LEAST_STALL && most > time / 20 ? most : 0;
}

/* Whether a stalled run of this `time` may be repeated. */
static int has_patience_for(long long time) {
  static long long patience = MOST_PATIENCE, last;
  long long moment = now();
  patience += (moment - last) / 4;
  if (patience > MOST_PATIENCE) patience = MOST_PATIENCE;
  last = moment;
  if (patience <= 0) return 0;
  patience -= time;
  return 1;
}
