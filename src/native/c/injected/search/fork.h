// The fork in which a search runs, and the limits on it.
//
// The fork is a snapshot of the program. It runs no fork handlers and no Python, and it frees nothing, so it can reach
// neither the program's finalizers nor CUDA. It is made by a child that exits at once, so it is not the program's
// child.

enum { MAX_SEARCH_CPU_SECONDS = 10, MAX_SEARCH_SECONDS = 60, SECONDS_TO_REPORT = 5, TICK_MICROSECONDS = 20000 };
enum { MIN_TABLE_BYTES = 64 << 20, TABLES_PER_RESIDENT = 8 };
// On a busy core that is a tenth of the time. At the lowest priority it is a seventieth, too little to finish.
enum { NICENESS = 10 };

static struct search_job {
  void (*run)(void);
  // The only file that stays open, so that others can tell when the fork has ended.
  int kept_file;
  // It exists for as long as the driver does.
  const char *driver_path;
  double max_seconds;
  // For the search's own tables.
  int64_t max_bytes;
  // It stops when the job has less room than this.
  int64_t min_spare_bytes;
  // It stops when a search of faster growth waits for its turn.
  int yields;
} job;

static double forked_at;
static sigjmp_buf *volatile on_fault, *volatile on_limit;
// Which limit was reached: `CutShort` in Rust.
static const char *volatile limit_reached;

static int64_t max_table_bytes(int64_t resident) {
  return resident / TABLES_PER_RESIDENT > MIN_TABLE_BYTES ? resident / TABLES_PER_RESIDENT : MIN_TABLE_BYTES;
}

static void stop_at(const char *limit) {
  limit_reached = limit;
  if (on_limit) siglongjmp(*on_limit, 1);
}

// False if a limit ended it, wherever it was, even waiting for a lock that another thread held at the fork.
static int within_limits(void (*work)(void)) {
  sigjmp_buf here;
  if (sigsetjmp(here, 0)) return on_limit = on_fault = NULL, 0;
  on_limit = &here;
  work();
  on_limit = NULL;
  return 1;
}

// False if it read a bad address. Another thread may have been changing the memory at the fork.
static int guarded(void (*work)(uintptr_t), uintptr_t argument) {
  sigjmp_buf here, *outer = on_fault;
  if (sigsetjmp(here, 0)) return on_fault = outer, 0;
  on_fault = &here;
  work(argument);
  on_fault = outer;
  return 1;
}

static void handle_fault(int signal UNUSED) {
  if (on_fault) siglongjmp(*on_fault, 1);
  _exit(1);
}

static void handle_tick(int signal UNUSED) {
  double over = seconds_on(CLOCK_MONOTONIC) - forked_at - job.max_seconds;
  double over_cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - MAX_SEARCH_CPU_SECONDS;
  if (access(job.driver_path, F_OK) != 0 || over > SECONDS_TO_REPORT || over_cpu > SECONDS_TO_REPORT) _exit(1);
  if (on_limit && (over > 0 || over_cpu > 0)) stop_at("time");
  if (on_limit && head && LOAD(head->spare_bytes) < job.min_spare_bytes) stop_at("memory");
  if (on_limit && job.yields && LOAD(head->searched_pace) == MUST_YIELD) stop_at("turn");
}

// All signals are blocked until here, and all but these stay so.
static void arm_limits(void) {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int *number = (const int[]){SIGALRM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, 0}; *number;
       number++) {
    struct sigaction action = {.sa_handler = *number == SIGALRM ? handle_tick : handle_fault,
                               .sa_flags = SA_NODEFER | SA_RESTART};
    sigaction(*number, &action, NULL);
    sigaddset(&handled, *number);
  }
  forked_at = seconds_on(CLOCK_MONOTONIC);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, TICK_MICROSECONDS}, {0, TICK_MICROSECONDS}}, NULL);
  sigprocmask(SIG_UNBLOCK, &handled, NULL);
}

static void isolate(void) {
  is_paused = 1;
  lanes = private_lanes, rows_of_loops = &rows_logged;
  beacon = NULL;
  tl_note_peaks_in(NULL);
  char status[STATUS_BYTES];
  read_status(status);
  // Or the reader of a pipe that the program closes would wait for us.
  for (int64_t file = status_field(status, "\nFDSize:"); file-- > 0;)
    if (file != job.kept_file) close((int)file);
  setpgid(0, 0);
  // If memory runs out all the same, the kernel should end the fork and not the program.
  int score = open("/proc/self/oom_score_adj", O_WRONLY);
  if (score >= 0 && write(score, "1000", 4)) close(score);
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
}

// It shares the program's memory, so the pages' tables are copied only once.
static int fork_and_exit(void *result) {
  prctl(PR_SET_NAME, "torchleak-fork");
  long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
  if (child != 0) return *(long *)result = child, 0;
  arm_limits();
  isolate();
  job.run();
  _exit(0);
}

// Under the GIL. Returns the fork's process ID, or -1.
static long start_job(struct search_job wanted) {
  static _Alignas(16) char stack[256 << 10];
  sigset_t all, before;
  long child = -1;
  job = wanted;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  lock(&tracked_lock);
  // It sends no SIGCHLD, and a plain `wait` does not see it.
  int between = clone(fork_and_exit, stack + sizeof stack, CLONE_VM | CLONE_VFORK, &child);
  unlock(&tracked_lock);
  if (between > 0) waitpid(between, NULL, __WCLONE);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return child;
}
