// Starts holder searches while a watched program runs, since its variables are gone after it ends.
//
// It checks the sites each time the run has become half as long again, and searches if some keep rising. One search
// runs at a time in the whole job: its fork holds a lock on the file of the shared counters.

enum { FIRST_CHECK = 8, AT_NEXT_ITERATION = 0 };
// In a native program a site is a whole stack, so one line has many.
#define MAX_SITES_SEARCHED (is_native ? 512 : 64)
enum { MAX_STACKS_SPELLED = 8, MIN_KERNELS = 3 };
#define CHECK_RATIO 1.5
// Below both of the first two, a gain in the heap between two checks could not become a verdict.
// In a test any gain could.
#define MIN_HEAP_BYTES (is_test() ? 1 : 48 << 10)
enum { MIN_HEAP_RATE = 256, MIN_RESIDENT_BYTES = 8 << 20 };
// A loader starts new workers in each epoch, and each grows a little while it warms up.
enum { MIN_BYTES_OF_A_CHILD = 512 << 10 };
// A quick loop would end before the last search has. So the program waits for that a little, and then tries again
// later.
#define MAX_WAIT_SECONDS 0.25
#define RETRY_SECONDS 0.1
// Or one process's warming up would keep another's leak from ever being searched. Ranks that leak alike differ by less.
enum { PACE_RATIO_TO_GO_FIRST = 4 };
// Waiting, and searching the same sites again, may each take this long, and this share of the run.
#define FREE_SECONDS (is_native ? 0.03 : 0.5)
#define MAX_SHARE_OF_RUN 0.03
// A native search is quick, so most of its cost is the pages that the program has to copy after the fork.
enum { NATIVE_COST_PER_SEARCH_TIME = 10 };
// Where there is no room for the copies that the fork keeps of pages that the program writes, the program stands still.
#define MAX_PAUSE_SECONDS 2.0
enum { MIN_SPARE_BYTES = 8 << 20 };
// A stack takes up to 0.1 µs.
enum { MIN_STACKS = 100000, STACKS_PER_SECOND = 300000 };
// What a site gains from one trial to the next is searched at once, since the next may be the last. A marked iteration
// counts as a trial while there are few, if it is slow.
enum { MIN_BYTES_OF_A_TRIAL = 64 << 10, MAX_TRIALS_CHECKED = 8 };
#define MIN_SECONDS_OF_A_TRIAL 0.1

static struct checker {
  // Where several loops take turns on one axis, it is that loop's number.
  int axis, is_child, is_search_due, is_last, collects, is_at_trial, trials, searches_of_same, has_resident_grown,
      has_new_stack;
  double born, checked, retry_at, seconds_waited;
  int64_t next_check, checked_at, first_at, searched_at, checks, resident[3];
} checker;

static uint32_t first_kernels[TL_SITES];
static void await_releases(void);

static void start_checks_over(void) {
  checker = (struct checker){.axis = checker.axis,
                             .is_child = checker.is_child,
                             .born = seconds_on(CLOCK_MONOTONIC),
                             .next_check = FIRST_CHECK};
  memset(histories, 0, (size_t)LOAD(site_count) * sizeof *histories);
  memset(histories + FIRST_STACK_SITE, 0, (size_t)LOAD(stack_count) * sizeof *histories);
  memset(histories + FIRST_NATIVE_STACK_SITE, 0, (size_t)LOAD(traced_count) * sizeof *histories);
  for (int site = 0; site < LOAD(site_count); site++) STORE(wants_stack[site], 0);
  memset(first_kernels, 0, (size_t)LOAD(site_count) * sizeof *first_kernels);
}

// Fills in `growing`, largest first.
static void collect_growth(int64_t at) {
  growing_count = 0;
  for (uint32_t site = 0; site < (uint32_t)LOAD(site_count); site++) {
    int64_t live[TL_LAYERS];
    tl_read_site(site, live);
    for (uint32_t layer = 0; layer < TL_LAYERS; layer++) {
      if (!is_rising(&histories[site][layer])) continue;
      double rate = (double)(live[layer] - histories[site][layer].first) / (double)(at - checker.first_at);
      struct growth growth = {
          site, layer, rate * (double)at < (double)live[layer] ? (int64_t)(rate * (double)at) : live[layer], rate};
      int place = growing_count;
      for (; place > 0 && growing[place - 1].bytes < growth.bytes; place--) growing[place] = growing[place - 1];
      growing[place] = growth;
      growing_count += growing_count < MAX_SITES_SEARCHED;
    }
  }
}

// The bytes per second of `growing`, or of the sites in it that have not been searched. Never 0 if there is one.
static int64_t pace_of_growth(int only_new) {
  int64_t pace = 0;
  for (const struct growth *site = growing; site < growing + growing_count; site++) {
    const struct site_history *history = &histories[site->site][site->layer];
    if (!only_new || !history->was_searched) pace += 1 + (int64_t)steady_pace(history);
  }
  return pace;
}

static int64_t trimmed_bytes;
static void trim(void) { trimmed_bytes = tl_trim_heap(); }
static long searched_process;

static int is_compiling(uint32_t site) { return kernels_compiled[site] - first_kernels[site] >= MIN_KERNELS; }

static void emit_place(uint32_t site) {
  emit("\"%u\":{\"file\":%" PRId64 ",\"line\":%d},", site, site_names[site].file, site_names[site].line);
}

// In the fork. This is `HolderSearch` in Rust.
static void search_and_post(void) {
  emit("[%ld,{\"HolderSearch\":{\"axis\":%d,\"at\":%" PRId64 ",", searched_process, checker.axis, checker.searched_at);
  emit("\"is_at_trial\":%s,", checker.is_at_trial ? "true" : "false");
  emit("\"is_last\":%s,\"collects\":%s,\"growth\":[", checker.is_last ? "true" : "false",
       checker.collects ? "true" : "false");
  for (const struct growth *site = growing; site < growing + growing_count; site++)
    emit("{\"site\":%u,\"layer\":\"%s\",\"bytes\":%" PRId64 ",\"bytes_per_iteration\":%" PRId64 "e-3},", site->site,
         LAYER_NAMES[site->layer], site->bytes, (int64_t)(site->rate * 1000));
  emit_end("],\"places\":{");
  for (const struct growth *site = growing; site < growing + growing_count; site++)
    emit_place(site->site);
  // In a native program, compiling has a stack of its own, which the driver joins with the others of its line.
  for (uint32_t site = 0; site < (uint32_t)site_count; site++)
    if (is_compiling(site)) emit_place(site);
  emit_end("},\"compiling\":[");
  for (uint32_t site = 0; site < (uint32_t)site_count; site++)
    if (is_compiling(site)) emit("%u,", site);
  emit_end("],\"stacks\":[");
  for (const struct growth *site = growing; site < growing + growing_count && site < growing + MAX_STACKS_SPELLED;
       site++) {
    uint32_t stack = histories[site->site][site->layer].stack, native = histories[site->site][site->layer].native_stack;
    if (!stack) continue;
    emit("{\"site\":%u,\"layer\":\"%s\",", site->site, LAYER_NAMES[site->layer]);
    emit("\"logged\":%u,\"frames\":", native && STACK_SITE(native).parent == stack ? STACK_SITE(native).logged : 0);
    emit_frames(&stacks[stack - FIRST_STACK_SITE]);
    emit("},");
  }
  emit_end("],");
  emit("\"weights\":"), is_native ? emit_native_weights() : emit_weights(), emit(",");
  // Last and briefly, since it needs malloc's locks, and another thread may have held one at the fork.
  job.max_seconds = seconds_on(CLOCK_MONOTONIC) - forked_at + 1;
  if (within_limits(trim) && trimmed_bytes != NOT_SAMPLED) emit("\"trimmed_bytes\":%" PRId64, trimmed_bytes);
  emit_end("}}]\n");
  send_report(open(mailbox_path, O_WRONLY | O_APPEND));
  __atomic_add_fetch(&slot->search_microseconds, (int64_t)(seconds_on(CLOCK_PROCESS_CPUTIME_ID) * 1e6),
                     __ATOMIC_RELAXED);
}

// The open file that holds the lock, or -1. Other threads wait too, if they need the GIL.
// A search of growth that is much slower than `pace` is told to end, and that is worth a longer wait.
static int lock_searches(double seconds, int64_t pace) {
  int file = open(shared_counters_path, O_RDONLY | O_CLOEXEC);
  for (double start = seconds_on(CLOCK_MONOTONIC); file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0; usleep(1000)) {
    int64_t running = LOAD(head->searched_pace);
    int goes_first = pace > 0 && running < pace / PACE_RATIO_TO_GO_FIRST;
    if (goes_first)
      __atomic_compare_exchange_n(&head->searched_pace, &running, MUST_YIELD, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    if (seconds_on(CLOCK_MONOTONIC) - start >= (goes_first && seconds > 0 ? MAX_PAUSE_SECONDS : seconds))
      return close(file), -1;
  }
  return file;
}

static void search_if_possible(int64_t at, int may_wait) {
  double now = seconds_on(CLOCK_MONOTONIC), allowed = FREE_SECONDS + MAX_SHARE_OF_RUN * (now - checker.born);
  checker.retry_at = now + RETRY_SECONDS;
  collect_growth(at);
  int64_t new_pace = pace_of_growth(1);
  // Among thousands of stacks, some always seem to have begun to rise.
  if (is_native && new_pace < pace_of_growth(0) / PACE_RATIO_TO_GO_FIRST) new_pace = 0;
  // It takes a second search to tell a holder that grows from one that is only large.
  int is_needed = new_pace || checker.is_last || checker.searches_of_same < 2 || checker.has_new_stack;
  double cost = (double)LOAD(slot->search_microseconds) / 1e6 * (is_native ? NATIVE_COST_PER_SEARCH_TIME : 1);
  if (!is_needed && cost > allowed) return;
  if (is_native && !find_data_segments()) return;
  may_wait &= checker.is_last || checker.seconds_waited < allowed;
  // At exit a function's variables are gone, so that search may see less than the one that it would end.
  int file = lock_searches(may_wait ? MAX_WAIT_SECONDS : 0, checker.is_last ? 0 : new_pace);
  checker.seconds_waited += seconds_on(CLOCK_MONOTONIC) - now;
  if (file < 0) return tl_announce(TL_MISSED_TURN_TO_SEARCH);
  STORE(head->searched_pace, pace_of_growth(0));

  // The fork costs its own tables, a copy of the pages' tables, and at worst a copy of each page.
  int64_t resident = tl_resident(), spare = LOAD(head->spare_bytes) - resident / 256,
          tables = max_table_bytes(resident);
  int pauses = spare < resident + tables;
  if (tables > spare / 2) tables = spare / 2;
  checker.is_search_due = 0, checker.searched_at = at, searched_process = getpid(), bounds = head->bounds,
  names_by_class = 1;
  struct search_job wanted = {search_and_post,
                              file,
                              shared_counters_path,
                              pauses ? MAX_PAUSE_SECONDS : MAX_SEARCH_SECONDS,
                              tables,
                              pauses ? tables / 2 : resident,
                              1};
  STORE(head->is_forking, 1);
  long child = spare < MIN_SPARE_BYTES ? -1 : is_native ? start_job(wanted) : start_search(wanted);
  if (child > 0) STORE(head->searcher, child), STORE(head->searched, searched_process);
  __atomic_store_n(&head->is_forking, 0, __ATOMIC_RELEASE);
  close(file);
  if (child <= 0) return tl_announce(TL_LACKED_ROOM_TO_SEARCH);
  checker.has_new_stack = 0;
  checker.searches_of_same = new_pace ? 1 : checker.searches_of_same + 1;
  for (int place = 0; place < growing_count; place++)
    histories[growing[place].site][growing[place].layer].was_searched = 1;
  if (pauses && (file = lock_searches(MAX_PAUSE_SECONDS + SECONDS_TO_REPORT, 0)) >= 0) close(file);
}

// Under the GIL, or under `checking_lock`.
static void check_sites(int64_t at, int is_at_trial) {
  if (at <= checker.checked_at || is_idle()) return;
  checker.is_at_trial = is_at_trial;
  if (!is_native) checker.collects = is_collector_on(), top_up_free_lists();
  int64_t gains[TL_LAYERS] = {0}, has_risen[TL_LAYERS] = {0}, span = at - checker.checked_at,
          *resident = checker.resident;
  double seconds = seconds_on(CLOCK_MONOTONIC) - checker.checked;
  checker.checked += seconds;
  for (uint32_t site = 0; site < (uint32_t)LOAD(site_count); site++) {
    int64_t live[TL_LAYERS];
    tl_read_site(site, live);
    if (!checker.checks) first_kernels[site] = LOAD(kernels_compiled[site]);
    for (uint32_t layer = 0; layer < TL_LAYERS; layer++) {
      struct site_history *history = &histories[site][layer];
      int64_t gain = add_check(history, live[layer], seconds, !checker.checks);
      if (history->risen & 1) has_risen[layer] += gain;
      if (is_at_trial && checker.checks)
        history->has_stayed = gain >= MIN_BYTES_OF_A_TRIAL, history->was_searched &= !history->has_stayed;
      if (live[layer] <= history->first) history->has_stayed = 0;
      if (history->has_stayed && (is_at_trial || checker.is_last)) gains[layer] += live[layer] - history->first;
      else if (is_rising(history) && gain > 0) gains[layer] += gain;
    }
  }
  // Only a search can spell a stack.
  checker.has_new_stack |= check_stacks(FIRST_STACK_SITE, LOAD(stack_count), seconds, !checker.checks);
  check_stacks(FIRST_NATIVE_STACK_SITE, LOAD(traced_count), seconds, !checker.checks);
  int heap_has_risen = has_risen[TL_HEAP] >= MIN_HEAP_RATE * span || has_risen[TL_HEAP] >= MIN_HEAP_BYTES;
  for (uint32_t site = TL_NO_LINE; users_files && site < (uint32_t)LOAD(site_count); site++) {
    const struct site_history *own_history = histories[site];
    int risen = own_history[TL_TENSOR].risen | own_history[TL_DEVICE_TENSOR].risen |
                (heap_has_risen ? own_history[TL_HEAP].risen : 0);
    STORE(wants_stack[site], (risen & 7) != 0);
    // Where a line keeps tensors, its heap is only what goes with them.
    int wants_native = stack_log && (risen & 7) && !is_rising(&own_history[TL_TENSOR]) &&
                       !is_rising(&own_history[TL_DEVICE_TENSOR]);
    STORE(is_traced[site], wants_native);
    if (wants_native) STORE(has_traced_site, 1);
  }
  STORE(stacks_allowed, MIN_STACKS + (int64_t)(STACKS_PER_SECOND * (checker.checks ? seconds : 0)));
  if (!checker.checks++) checker.first_at = at;
  checker.checked_at = at, checker.next_check = (int64_t)((double)at * CHECK_RATIO + 0.5);
  resident[0] = resident[1], resident[1] = resident[2], resident[2] = tl_resident();

  int is_importing = checker.axis == CLOCK_AXIS && site_now() == TL_UNCOUNTED;
  int resident_grows = !is_importing && checker.checks >= 3 && resident[1] - resident[0] >= MIN_RESIDENT_BYTES &&
                       resident[2] - resident[1] >= MIN_RESIDENT_BYTES;
  if (resident_grows && !checker.has_resident_grown++) checker.searches_of_same = 0;
  int tensors_grow = gains[TL_TENSOR] || gains[TL_DEVICE_TENSOR];
  int heap_grows = gains[TL_HEAP] >= MIN_HEAP_RATE * span || gains[TL_HEAP] >= MIN_HEAP_BYTES;
  // It costs a little on every object.
  if (heap_grows && !tensors_grow && users_files) tl_follow_reused_objects();
  int64_t bytes = 0;
  collect_growth(at);
  for (int place = 0; place < growing_count; place++) bytes += growing[place].bytes;
  int is_small_helper = checker.is_child && checker.axis == CLOCK_AXIS && bytes < MIN_BYTES_OF_A_CHILD;
  if (is_native && !is_tool()) await_releases();
  checker.is_search_due = (is_native ? !is_tool() : users_files != NULL) && head && slot != &private_slot &&
                          (resident_grows || ((tensors_grow || heap_grows) && !is_small_helper));
  if (checker.is_search_due) search_if_possible(at, 1);
}

static int64_t place_now(void) {
  return checker.axis == CLOCK_AXIS ? (int64_t)((seconds_on(CLOCK_MONOTONIC) - checker.born) * TICKS_PER_SECOND) + 1
                                    : slot->iterations[checker.axis % AXES];
}

// At the end of each iteration on the checker's axis.
static inline void check_if_due(int64_t iterations) {
  if (iterations >= checker.next_check) check_sites(iterations, checker.next_check == AT_NEXT_ITERATION);
  else if (checker.is_search_due && sampled_at >= checker.retry_at) search_if_possible(iterations, 0);
}

// Returns the iterations so far.
int64_t tl_begin_trial(int axis) {
  if (axis == checker.axis && checker.trials++ < MAX_TRIALS_CHECKED) checker.next_check = AT_NEXT_ITERATION;
  return slot->iterations[axis % AXES];
}

// Importing torch is not growth.
void tl_start_checks_over(void) { start_checks_over(); }

// Only what global variables hold is left by then.
void tl_check_at_exit(void) {
  checker.is_last = 1;
  check_sites(place_now(), 0);
  if (checker.is_search_due) search_if_possible(place_now(), 1);
}
