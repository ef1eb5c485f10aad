// The malloc counter for a process that is not ours: a watched program, or the python engine's
// interpreter. It needs no headers of Python's or libtorch's, so one build serves every program.
//
// The parts form one translation unit, since they sit on malloc's path and must be inlined.
#define TL_INJECTED
#define TL_WITH_CUDA
#include "../counter.c"

#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "injected.h"

// The parts, each after those that it uses.
#include "shared_counters.h"
#include "sites.h"
#include "frames.h"
#include "objects.h"
#include "mappings.h"
#include "iterations.h"
#include "startup.h"

static void call_python(const char *function) { ((void (*)(void))dlsym(RTLD_DEFAULT, function))(); }

enum { FORK_HOOK_LISTS = 3 };

// Under the GIL and the import lock: a fork that runs no fork handlers, sends no SIGCHLD, and is not
// seen by `wait`. A lock that another thread holds can hang the fork, never the program.
// `hook_counts` are the lengths of Python's lists of handlers, which read 0 meanwhile: a handler
// may take a lock that the program holds at this very moment.
int tl_fork(ssize_t *hook_counts[FORK_HOOK_LISTS]) {
  ssize_t counts[FORK_HOOK_LISTS] = {0};
  for (int list = 0; list < FORK_HOOK_LISTS && hook_counts[list]; list++) {
    counts[list] = *hook_counts[list];
    *hook_counts[list] = 0;
  }
  call_python("PyOS_BeforeFork");
  int child = (int)syscall(SYS_clone, 0, 0, 0, 0, 0);
  if (child == 0) {
    leave_slot();
    beacon = NULL;
    sites_lock = 0;
    prctl(PR_SET_NAME, "torchleak-fork");
  }
  call_python(child == 0 ? "PyOS_AfterFork_Child" : "PyOS_AfterFork_Parent");
  for (int list = 0; list < FORK_HOOK_LISTS && hook_counts[list]; list++) *hook_counts[list] = counts[list];
  return child;
}

// Whether the fork has exited.
int tl_reap(int child, int waits) { return waitpid(child, NULL, __WCLONE | (waits ? 0 : WNOHANG)) != 0; }

// A child counts from zero, so that what it shares with its parent is counted once.
static void begin_child(void) {
  int64_t capabilities = slot->capabilities;
  forget_last_walk();
  is_owner = 1;
  sites_lock = shared_tensors_lock = 0;
  shared_tensors = NULL;
  leave_slot();
  forget_samples();
  if (claim_slot()) memcpy(slot->names, site_names, (size_t)site_count * sizeof *site_names);
  STORE(slot->site_count, site_count);
  STORE(slot->capabilities, capabilities);
}

// False for a program that has its own malloc linked in.
static int is_our_malloc_called(void) {
  void *(*allocate)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
  void (*deallocate)(void *) = dlsym(RTLD_DEFAULT, "free");
  int64_t before = LOAD(own.total);
  void *block = allocate(1);
  int was_counted = LOAD(own.total) != before;
  deallocate(block);
  return was_counted;
}

__attribute__((constructor)) static void begin(void) {
  is_owner = 1;
  find_mapping_functions();
  claim_slot();
  site_of(0, 0, 0);
  STORE(current_site, TL_NO_LINE);
  if (is_our_malloc_called()) tl_announce(TL_COUNTS_HEAP);
  // The python engine counts from the scenario's first line, and not from the start of Python and torch.
  if (!head) STORE(current_site, TL_UNCOUNTED);
  pthread_atfork(NULL, NULL, begin_child);
  enter_python();
}
