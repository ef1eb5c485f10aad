// Ends an iteration of the python engine or of a watched program, with a sample from `../samples.h`.

static struct ring *engine_ring;
static tl_gpu_reader read_gpu;
// The program is being timed, so nothing is counted, and its samples only say when each iteration ended.
static int only_times;

// Done up front, or the pages of the ring would show as growth.
static void touch(struct ring *ring) {
  for (int at = 0; at < RING_RECORDS; at++) (void)*(volatile int64_t *)ring->records[at];
}

static inline void end_iteration(const struct sampling *sampling, struct ring *ring, int axis, double seconds,
                                 int when) {
  int64_t iteration = slot->iterations[axis], gpu[4];
  STORE(slot->iterations[axis], iteration + 1);
  // Before the sample, since it also corrects the count of GPU tensors.
  int has_gpu = read_gpu && read_gpu(gpu);
  if (take_sample(sampling, ring, axis, iteration, seconds, LOAD(site_count), when) && has_gpu)
    push(sampling, ring, (int64_t[RECORD_WORDS]){DEVICE_TAG, gpu[0], NOT_SAMPLED, NOT_SAMPLED, gpu[1], gpu[2], gpu[3]});
}

static double monotonic_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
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
  static pthread_t thread;
  double now = monotonic_seconds();
  // Another thread, or a fork, has a count of its own.
  int is_same = thread == pthread_self() && slot->iterations[1] + slot->iterations[2] + slot->iterations[3] > 0;
  if (!is_same || now - last >= MIN_SECONDS_OF_A_WAIT) {
    double before, after = seconds_waited();
    do before = after, now = monotonic_seconds(), after = seconds_waited();
    while (before != after);
    all_waits += is_same ? after - waited : 0;
    waited = after, thread = pthread_self();
  }
  return (last = now) - all_waits;
}

static void end_watched_iteration(int axis) {
  if (slot->iterations[axis] == 0) touch(&slot->ring);
  end_iteration(&WATCH, &slot->ring, axis, only_times ? seconds_without_waits() : monotonic_seconds(), SEND_IF_DUE);
}

// A process that the scenario forked has no ring.
void tl_end_step(double seconds, int when) {
  if (engine_ring) end_iteration(&PYTHON_ENGINE, engine_ring, 0, seconds, when);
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

static void forget_samples(void) {
  engine_ring = NULL;
  beacon = NULL;
  memset(iterations_done, 0, sizeof iterations_done);
  read_gpu = NULL;
  for (struct stream *stream = streams; stream < streams + AXES; stream++) {
    stream->has_pending = 0;
    memset(stream->sent, 0, (size_t)site_count * sizeof stream->sent[0]);
  }
}
