// Lets the driver know what a process without a loop held at each sample of a loop, however late it reads that sample.
//
// Every loop counts its rows in the shared head. A helper that finds a new count logs its bytes before it changes them,
// so these are what it held at those rows. `record/program/helper_log.rs` reads the log.

enum { HELPER_STAMP = -1 };
static int64_t site_rows_logged;

// A child that has not been waited for stays as it is. libc's `waitid` could cancel the thread.
static int has_ended(pid_t process) {
  siginfo_t child = {0};
  if (syscall(SYS_waitid, P_PID, process, &child, WEXITED | WNOHANG | WNOWAIT, NULL) == 0) return child.si_pid != 0;
  return getpgid(process) < 0 && errno == ESRCH;
}

// A process cannot log that it was killed, so the others note that: a loop at each tick, and each new process. Without
// the latter, workers that replace each other would add up.
static void note_ended_processes(void) {
  int errors = errno;
  double now = seconds_on(CLOCK_MONOTONIC);
  for (int at = 0, own_pid = getpid(); at < SLOTS; at++) {
    pid_t owner = (pid_t)LOAD(head->owners[at]);
    if (owner && owner != own_pid && head->gone_by[at] == 0 && has_ended(owner)) head->gone_by[at] = now;
  }
  errno = errors;
}

static void announce_row(int has_sites) {
  static double noted_at;
  if (has_sites) __atomic_add_fetch(&head->site_rows, 1, __ATOMIC_RELAXED);
  __atomic_add_fetch(&head->rows, 1, __ATOMIC_RELEASE);
  if (!only_times && (sampled_at - noted_at) * TICKS_PER_SECOND >= 1) noted_at = sampled_at, note_ended_processes();
}

__attribute__((cold, noinline)) static void log_for_loops(void) {
  STORE(rows_logged, __atomic_load_n(rows_of_loops, __ATOMIC_ACQUIRE));
  if (has_touched_ring || slot == &private_slot || !try_lock(&sampling_lock)) return;
  struct ring *ring = &slot->ring;
  // Each page of the ring that it touched would show as growth.
  if (ring->written == __atomic_load_n(&ring->read, __ATOMIC_ACQUIRE)) STORE(ring->first, ring->written);
  int64_t row[RECORD_WORDS] = {SAMPLE_TAG, HELPER_STAMP}, site_rows = LOAD(head->site_rows);
  double seconds = seconds_on(CLOCK_MONOTONIC);
  __builtin_memcpy(&row[SAMPLE_SECONDS], &seconds, sizeof seconds);
  tl_read(&row[SAMPLE_LIVE]);
  if (push(&WATCH, ring, row) && site_rows != site_rows_logged) {
    site_rows_logged = site_rows;
    send_sites(&WATCH, ring, &streams[CLOCK_AXIS], HELPER_STAMP, LOAD(site_count));
  }
  unlock(&sampling_lock);
}

static void begin_helper_log(void) {
  rows_logged = site_rows_logged = 0;
  if (slot == &private_slot) return;
  rows_of_loops = &head->rows;
  if (LOAD(head->rows)) note_ended_processes();
}
