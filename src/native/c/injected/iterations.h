// Ends an iteration of the python engine or of a watched program, with a sample from `../samples.h`.

static struct ring *engine_ring;
static tl_gpu_reader read_gpu;
// The program is being timed, so nothing is counted, and its samples only say when each iteration ended.
static int only_times;
static pthread_t timed_thread;
static int sampling_lock, has_touched_ring, when_to_send = SEND_IF_DUE;

// As `Axis::OF_PROGRAMS` in Rust. There are two for patterns of operators.
enum { CLOCK_AXIS = 0, MARKER_AXIS = 3, BACKWARD_AXIS = 4, PATTERN_AXIS = 5 };
// Once an axis has so many iterations, the less reliable ones are not needed.
enum { MIN_LOOP_ITERATIONS = 8 };

// Done up front, or the pages of the ring would show as growth.
static void touch(struct ring *ring) {
  for (int at = 0; at < RING_RECORDS; at++) (void)*(volatile int64_t *)ring->records[at];
}

static void announce_row(int has_sites);

static inline int end_iteration(const struct sampling *sampling, struct ring *ring, int axis, int64_t iteration,
                                double seconds, int when) {
  int64_t gpu[4];
  // Before the sample, since it also corrects the count of GPU tensors.
  int has_gpu = read_gpu && read_gpu(gpu);
  int sent = take_sample(sampling, ring, axis, iteration, seconds, LOAD(site_count), when);
  if (sent && has_gpu)
    push(sampling, ring, (int64_t[RECORD_WORDS]){DEVICE_TAG, gpu[0], NOT_SAMPLED, NOT_SAMPLED, gpu[1], gpu[2], gpu[3]});
  return sent;
}

static double seconds_waited(void) {
  char text[96] = "";
  int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  if (file >= 0) (void)!read(file, text, sizeof text - 1), close(file);
  const char *second = strchr(text, ' ');
  return second ? (double)atoll(second) / 1e9 : 0;
}

// `StepClock` in `worker/clock.rs`, which has the reasons.
static double seconds_without_waits(void) {
  static const double MIN_SECONDS_OF_A_WAIT = 0.0005;
  static double last, waited, all_waits;

  double now = seconds_on(CLOCK_MONOTONIC);
  // Another thread, or a fork, has a count of its own.
  int is_same = timed_thread == pthread_self();
  if (!is_same || now - last >= MIN_SECONDS_OF_A_WAIT) {
    double before, after = seconds_waited();
    do before = after, now = seconds_on(CLOCK_MONOTONIC), after = seconds_waited();
    while (before != after);
    all_waits += is_same ? after - waited : 0;
    waited = after, timed_thread = pthread_self();
  }
  return (last = now) - all_waits;
}

// Returns the iterations so far. One that ends while another thread takes a sample is counted, but not sampled.
static int64_t end_watched_iteration(int axis) {
  int64_t iterations = __atomic_add_fetch(&slot->iterations[axis], 1, __ATOMIC_RELAXED);
  if (!try_lock(&sampling_lock)) return iterations;
  if (!has_touched_ring) touch(&slot->ring), has_touched_ring = 1;
  if (iterations > iterations_done[axis]) {
    double seconds = only_times ? seconds_without_waits() : seconds_on(CLOCK_MONOTONIC);
    // A test is judged at this sample.
    int is_last = axis == MARKER_AXIS && is_test() && iterations >= LOAD(head->iterations_wanted);
    int when = is_last ? SEND_NOW : when_to_send;
    if (end_iteration(&WATCH, &slot->ring, axis, iterations - 1, seconds, when) && head)
      announce_row(has_sites(iterations - 1, when));
  }
  unlock(&sampling_lock);
  return iterations;
}

// A process that the scenario forked has no ring.
void tl_end_step(double seconds, int when) {
  if (engine_ring) end_iteration(&PYTHON_ENGINE, engine_ring, 0, slot->iterations[0]++, seconds, when);
}

void tl_read_gpu_with(tl_gpu_reader reader) { read_gpu = reader; }

// For the python engine, whose driver makes the ring.
int tl_open_ring(const char *path) {
  if (!(engine_ring = map_shared(path, sizeof *engine_ring, 0))) return 0;
  touch(engine_ring);
  beacon = &engine_ring->line;
  tl_note_peaks_in(engine_ring);
  return 1;
}

static void forget_stream(int axis) {
  iterations_done[axis] = streams[axis].has_pending = 0;
  memset(streams[axis].sent, 0, (size_t)site_count * sizeof *streams[axis].sent);
}

static void forget_samples(void) {
  engine_ring = NULL;
  beacon = NULL;
  read_gpu = NULL;
  timed_thread = sampling_lock = has_touched_ring = 0;
  for (int axis = 0; axis < AXES; axis++) forget_stream(axis);
}
