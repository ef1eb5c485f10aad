// The malloc counter for a process that is not ours: a watched program, or the python engine's
// interpreter. It needs no headers of Python's or libtorch's, so one build serves every program.
//
// The parts form one translation unit, since they sit on malloc's path and must be inlined.
#define TL_INJECTED
#define TL_WITH_CUDA
#include "../counter.c"

#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "injected.h"

// The parts, each after those that it uses.
#include "python_api.h"
#include "shared_counters.h"
#include "sites.h"
#include "frames.h"
#include "stacks.h"
#include "objects.h"
#include "mappings.h"
#include "iterations.h"
#include "helper_log.h"
#include "free_lists.h"
#include "search/search.h"
#include "histories.h"
#include "native/libtorch.h"
#include "native/holders.h"
#include "checks.h"
#include "opened.h"
#include "startup.h"
#include "torch.h"
#include "requests.h"
#include "native/temporaries.h"
#include "native/loops.h"
#include "native/releases.h"
#include "native/sites.h"

// A child counts from zero, so that what it shares with its parent is counted once.
static void begin_child(void) {
  int64_t capabilities = slot->capabilities;
  forget_last_walk();
  is_owner = 1;
  sites_lock = tracked_lock = 0;
  if (has_tracked) memset(tracked_buckets, 0, sizeof tracked_buckets);
  has_tracked = 0, spare_tracked = NULL;
  checker.axis = CLOCK_AXIS, checker.is_child = 1;
  start_checks_over();
  tl_note_peaks_in(NULL);
  leave_slot();
  forget_samples();
  forget_loops();
  if (is_native) bytes_without_site = 0, memset(is_temporary, 0, sizeof is_temporary);
  if (has_awaited) memset(awaits_release, 0, sizeof awaits_release), has_awaited = 0;
  if (claim_slot()) memcpy(slot->names, site_names, (size_t)site_count * sizeof *site_names);
  begin_helper_log();
  STORE(slot->site_count, site_count);
  STORE(slot->capabilities, capabilities | (is_native && had_threads_at_fork ? TL_CANNOT_UNWIND : 0));
}

__attribute__((constructor)) static void begin(void) {
  is_owner = 1;
  find_mapping_functions();
  claim_slot();
  begin_helper_log();
  site_of(0, 0, 0);
  STORE(current_site, TL_NO_LINE);
  if (tl_counts_heap()) tl_announce(TL_COUNTS_HEAP);
  only_times = getenv("TORCHLEAK_ONLY_TIME") != NULL;
  // The python engine counts from the scenario's first line, and not from the start of Python and torch.
  if (!head || only_times) STORE(current_site, TL_UNCOUNTED);
  want_opened_files();
  pthread_atfork(NULL, NULL, begin_child);
  if (!enter_native()) enter_python();
}
