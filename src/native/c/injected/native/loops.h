// Finds a native program's iterations: its markers, else its backward passes, else a pattern of operators that repeats.
//
// An operator is known by the stack under which it allocates a tensor, and a loop by the first of its sites. The first
// site to repeat would not do, since it may belong to the set-up or to an inner loop over layers. So there is an
// election each time the run has become half as long again, among the sites that have repeated since the last one.
// The winner before keeps its axis: an outer loop, over epochs say, may end too soon. The driver chooses at the end.

enum { FIRST_ELECTION = 8, MIN_ALLOCATIONS_OF_SILENCE = 64, GAPS_OF_SILENCE = 4 };
// `MIN_PATTERN_SAMPLES` in Rust.
enum { MIN_PATTERN_SAMPLES = 24 };

static struct pattern {
  int64_t allocations, counted_from, elected_at, next_election;
  int leader, loops_so_far;
  struct loop {
    uint32_t site;
    // Its axis, plus a multiple of AXES.
    int number, is_silent;
    int64_t last, longest_gap, samples;
  } loops[2];
} pattern;

static struct {
  // `bytes` is the size of its latest tensor.
  uint32_t all, recent;
  size_t bytes;
} hits[FIRST_STACK_SITE];
static int checking_lock, electing_lock;

static int has_better_axis(int axis) {
  return (axis != MARKER_AXIS && LOAD(slot->iterations[MARKER_AXIS])) ||
         (axis >= PATTERN_AXIS && LOAD(slot->iterations[BACKWARD_AXIS]) >= MIN_LOOP_ITERATIONS);
}

// With `takes_over`, the checks follow this loop from now on.
static void end_native_iteration(int loop, int takes_over) {
  if (is_idle()) return;
  ASIDE;
  int64_t iterations = end_watched_iteration(loop % AXES);
  if (!is_native || only_times || !try_lock(&checking_lock)) return;
  if (takes_over && checker.axis != loop) checker.axis = loop, start_checks_over(), set_tool(0);
  int64_t checks = checker.checks;
  if (checker.axis == loop) has_gained_without_site(MAX_GAIN_WITHOUT_SITE), check_if_due(iterations);
  if (checker.checks != checks) find_temporaries();
  unlock(&checking_lock);
}

static void forget_recent_hits(int64_t now) {
  for (int site = 0; site < LOAD(site_count); site++) STORE(hits[site].recent, 0);
  pattern.elected_at = now;
  STORE(pattern.next_election, now + (now - pattern.counted_from) / 2 + FIRST_ELECTION);
}

// Sites are numbered as they first appear. 0 if none has repeated.
static uint32_t first_site_of_loop(void) {
  uint32_t first = 0, first_rarer = 0, peers = 0, rarer = 0;
  double bytes_beyond_half = 0;
  for (uint32_t site = TL_NO_LINE + 1; site < (uint32_t)LOAD(site_count); site++) {
    uint32_t own_hits = LOAD(hits[site].recent);
    if (own_hits < 2) continue;
    first = first ? first : site;
    int is_rarer = 3 * own_hits <= 2 * hits[first].recent;
    if (is_rarer) first_rarer = rarer++ ? first_rarer : site;
    else peers += own_hits < 2 * hits[first].recent;
    bytes_beyond_half += (double)own_hits * (double)LOAD(hits[site].bytes) * (is_rarer ? 1 : -1);
  }
  // A step may begin with a short loop of its own, as over the samples of a batch. Most of it then runs more rarely.
  return rarer > peers || bytes_beyond_half > 0 ? first_rarer : first;
}

static void begin_loop(uint32_t site, int64_t now) {
  struct loop *leader = &pattern.loops[pattern.leader], *other = &pattern.loops[!pattern.leader];
  int keeps_other = other->last > pattern.elected_at && leader->samples < MIN_PATTERN_SAMPLES;
  int place = keeps_other ? pattern.leader : !pattern.leader, axis = PATTERN_AXIS + place;
  int number = axis + AXES * ++pattern.loops_so_far;
  lock(&sampling_lock);
  if (push(&WATCH, &slot->ring, (int64_t[RECORD_WORDS]){LOOP_TAG, number, site_names[site].file})) {
    forget_stream(axis);
    STORE(slot->iterations[axis], LOAD(hits[site].all));
    for (int side = 0; peaks && side < 2; side++) STORE(peaks[side].iterations[axis], 0);
    pattern.loops[pattern.leader = place] =
        (struct loop){site, number, 0, now, (now - pattern.elected_at) / hits[site].recent, 0};
  }
  unlock(&sampling_lock);
}

static void elect(int64_t now) {
  uint32_t site = first_site_of_loop();
  if (site && site == pattern.loops[!pattern.leader].site) pattern.leader = !pattern.leader;
  else if (site && site != pattern.loops[pattern.leader].site) begin_loop(site, now);
  forget_recent_hits(now);
}

// A long set-up must not put off the next election for as long again.
static void note_silence(struct loop *loop, int64_t now) {
  loop->is_silent = 1;
  lock(&sampling_lock);
  push(&WATCH, &slot->ring, (int64_t[RECORD_WORDS]){LOOP_END_TAG, loop->number});
  unlock(&sampling_lock);
  if (loop == &pattern.loops[pattern.leader]) pattern.counted_from = now, forget_recent_hits(now);
}

// Whether the driver would rather choose this loop than the one that the checks follow.
static int is_likely_choice(const struct loop *loop) {
  const struct loop *other = &pattern.loops[loop == pattern.loops];
  int is_leader = loop == &pattern.loops[pattern.leader];
  return checker.axis != other->number || other->is_silent || (is_leader && loop->samples >= MIN_PATTERN_SAMPLES);
}

// Before a tensor is allocated at this site.
static void follow_pattern(uint32_t site, size_t bytes) {
  if (has_better_axis(PATTERN_AXIS)) return;
  STORE(hits[site].bytes, bytes);
  int64_t now = __atomic_add_fetch(&pattern.allocations, 1, __ATOMIC_RELAXED);
  __atomic_add_fetch(&hits[site].all, 1, __ATOMIC_RELAXED);
  __atomic_add_fetch(&hits[site].recent, 1, __ATOMIC_RELAXED);
  for (struct loop *loop = pattern.loops; loop < pattern.loops + 2; loop++) {
    int64_t gap = now - loop->last;
    if (site == loop->site) {
      loop->last = now, loop->is_silent = 0, loop->samples++;
      if (gap > loop->longest_gap) loop->longest_gap = gap;
      end_native_iteration(loop->number, is_likely_choice(loop));
    } else if (loop->site && !loop->is_silent && gap > MIN_ALLOCATIONS_OF_SILENCE + GAPS_OF_SILENCE * loop->longest_gap &&
               try_lock(&electing_lock)) {
      note_silence(loop, now), unlock(&electing_lock);
    }
  }
  if (now >= LOAD(pattern.next_election) && try_lock(&electing_lock)) elect(now), unlock(&electing_lock);
}

static void forget_loops(void) {
  memset(hits, 0, (size_t)site_count * sizeof *hits);
  pattern = (struct pattern){0};
  checking_lock = electing_lock = 0;
}

// ---- Backward passes ----

// A `std::vector`, which does not mind being moved as bytes.
struct tensors {
  void *words[3];
};

// `torch::autograd::Engine::execute`, which every backward pass goes through. Exceptions pass through us.
#define EXECUTE _ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_
#define TEXT_OF(name) #name
#define NAME_OF(macro) TEXT_OF(macro)

struct tensors EXECUTE(void *engine, void *edges, void *gradients, _Bool keeps_graph, _Bool creates_graph,
                       _Bool accumulates, void *outputs) {
  static __typeof__(&EXECUTE) execute;
  if (!LOAD(execute)) {
    ASIDE;
    void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    void *found = find_for(CALLER, NAME_OF(EXECUTE));
    STORE(execute, found && !IS_OURS(found) ? found : dlsym(library, NAME_OF(EXECUTE)));
  }
  struct tensors result = LOAD(execute)(engine, edges, gradients, keeps_graph, creates_graph, accumulates, outputs);
  if (is_native && !has_better_axis(BACKWARD_AXIS))
    end_native_iteration(BACKWARD_AXIS, LOAD(slot->iterations[BACKWARD_AXIS]) + 1 >= MIN_LOOP_ITERATIONS);
  return result;
}

// ---- What `clients/` looks up by name. A released client calls these in every later release. ----

// In a test, only the repeats count, and not the markers in the code that it calls.
void torchleak_end_step(void) {
  if (slot != &private_slot && !is_test()) end_native_iteration(MARKER_AXIS, 1);
}

// Whether a test should run its step once more. Each call but the first ends an iteration.
int torchleak_wants_step(void) {
  static int has_begun;
  ASIDE;
  if (has_begun++ && slot != &private_slot) end_native_iteration(MARKER_AXIS, 1);
  while (slot != &private_slot) {
    int64_t wanted = LOAD(head->iterations_wanted);
    if (wanted <= 0 || LOAD(slot->iterations[MARKER_AXIS]) < wanted) return wanted > 0;
    if (access(shared_counters_path, F_OK) != 0) break;
    usleep(1000);
  }
  return 0;
}
