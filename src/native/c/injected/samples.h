// Takes a sample at the end of an iteration, and thins them as `worker/memory.rs` does.
// The records are those of `Reading` in `worker/messages.rs`.

enum { RESIDENT_PER_DOUBLING = 16, SITES_PER_DOUBLING = 64, NOT_SAMPLED = -1, SAMPLE_TAG = 0, DEVICE_TAG = -1 };
// A record's iteration carries its axis from this bit up.
enum { AXIS_SHIFT = 56 };
enum { SAMPLE_ITERATION = 1, SAMPLE_LIVE = 2, SAMPLE_PEAK = 5, SAMPLE_RESIDENT = 6, SAMPLE_SECONDS = 7 };
enum { MAY_SEND, HOLDS_BACK, MUST_SEND };

static struct stream {
  // The lowest sample since the last row, with the highest peak: the floor survives thinning.
  int64_t pending[RECORD_WORDS], pending_total, peak;
  int has_pending;
  int64_t sent[TL_SITES][TL_LAYERS];
} streams[AXES];

static struct ring *engine_ring;
static int64_t rows_per_doubling = 2000;
static double clock_origin, resident_read_at;
static tl_gpu_reader read_gpu;

static int is_due(int64_t iteration, int64_t per_doubling) {
  uint64_t stride = (uint64_t)1 << (63 - __builtin_clzll((uint64_t)(iteration / per_doubling) | 1));
  return (uint64_t)(iteration + 1) % stride == 0;
}

// A watched program never waits for its driver, which may be gone.
static int push(const int64_t record[RECORD_WORDS]) {
  struct ring *ring = engine_ring ? engine_ring : &slot->ring;
  while (ring->written - __atomic_load_n(&ring->read, __ATOMIC_ACQUIRE) >= RING_RECORDS) {
    if (!engine_ring) return 0;
    usleep(200);
  }
  memcpy(ring->records[ring->written % RING_RECORDS], record, sizeof ring->records[0]);
  __atomic_store_n(&ring->written, ring->written + 1, __ATOMIC_RELEASE);
  return 1;
}

// Or the pages of the ring would show as growth.
static void touch(struct ring *ring) {
  for (int at = 0; at < RING_RECORDS; at++) (void)*(volatile int64_t *)ring->records[at];
}

// As `system::Resident`. The file is opened each time, since a program may close any descriptor.
int64_t tl_resident(void) {
  char text[4096];
  int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  if (file < 0) return NOT_SAMPLED;
  ssize_t length = read(file, text, sizeof text - 1);
  close(file);
  text[length > 0 ? length : 0] = 0;
  int64_t kib = 0;
  for (const char *const *name = (const char *[]){"\nRssAnon:", "\nRssShmem:", "\nVmSwap:", NULL}; *name; name++) {
    const char *field = strstr(text, *name);
    if (field) kib += atoll(field + strlen(*name));
  }
  return kib ? kib * 1024 : NOT_SAMPLED;
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9 - clock_origin;
}

static void send_sites(struct stream *stream, int64_t stamp) {
  for (int site = TL_NO_LINE; site < site_count; site++) {
    int64_t record[RECORD_WORDS] = {site, stamp}, *live = &record[SAMPLE_LIVE];
    tl_read_site((uint32_t)site, live);
    // The first always goes, to mark that this iteration was sampled.
    int is_new = site == TL_NO_LINE || memcmp(stream->sent[site], live, sizeof stream->sent[site]) != 0;
    if (is_new && push(record)) memcpy(stream->sent[site], live, sizeof stream->sent[site]);
  }
}

// Ends an iteration, and returns the live bytes on the host.
int64_t tl_tick(int axis, int urge) {
  struct stream *stream = &streams[axis];
  int64_t iteration = slot->iterations[axis], stamp = (int64_t)axis << AXIS_SHIFT | iteration;
  if (iteration == 0 && !engine_ring) touch(&slot->ring);
  STORE(slot->iterations[axis], iteration + 1);

  int64_t gpu[4], sample[RECORD_WORDS] = {SAMPLE_TAG, stamp}, *live = &sample[SAMPLE_LIVE];
  int has_gpu = read_gpu && read_gpu(gpu);
  double seconds = seconds_now();
  memcpy(&sample[SAMPLE_SECONDS], &seconds, sizeof seconds);
  tl_read(live);
  int64_t on_host = live[TL_TENSOR] + live[TL_HEAP], total = on_host + live[TL_DEVICE_TENSOR], peak = tl_take_peak();
  if (!stream->has_pending || peak > stream->peak) stream->peak = peak;
  if (!stream->has_pending || total <= stream->pending_total) {
    memcpy(stream->pending, sample, sizeof sample);
    stream->pending_total = total;
  }
  stream->has_pending = 1;
  if (urge == HOLDS_BACK || (urge == MAY_SEND && !is_due(iteration, rows_per_doubling))) return on_host;

  // Reading /proc takes some 50 µs.
  int wants_resident = urge == MUST_SEND || is_due(iteration, RESIDENT_PER_DOUBLING) || seconds - resident_read_at >= 0.05;
  if (wants_resident) resident_read_at = seconds;
  stream->pending[SAMPLE_RESIDENT] = wants_resident ? tl_resident() : NOT_SAMPLED;
  stream->pending[SAMPLE_PEAK] = stream->peak;
  stream->has_pending = 0;
  if (!push(stream->pending)) return on_host;
  if (has_gpu) push((int64_t[RECORD_WORDS]){DEVICE_TAG, gpu[0], NOT_SAMPLED, NOT_SAMPLED, gpu[1], gpu[2], gpu[3]});
  if (urge == MUST_SEND || is_due(iteration, SITES_PER_DOUBLING)) send_sites(stream, stamp);
  return on_host;
}

int tl_are_sites_due(int64_t iteration) { return is_due(iteration, SITES_PER_DOUBLING); }
void tl_read_gpu_with(tl_gpu_reader reader) { read_gpu = reader; }
// Makes the clock read `seconds` now.
void tl_set_clock(double seconds) { clock_origin += seconds_now() - seconds; }

// For the python engine, whose driver makes the ring.
int tl_open_ring(const char *path, int64_t rows) {
  if (!(engine_ring = map_shared(path, sizeof *engine_ring, 0))) return 0;
  touch(engine_ring);
  beacon = &engine_ring->line;
  rows_per_doubling = rows;
  return 1;
}

static void forget_samples(void) {
  engine_ring = NULL;
  beacon = NULL;
  read_gpu = NULL;
  for (struct stream *stream = streams; stream < streams + AXES; stream++) {
    stream->has_pending = 0;
    memset(stream->sent, 0, (size_t)site_count * sizeof stream->sent[0]);
  }
}

static void detach_from_driver(void) {
  leave_slot();
  beacon = NULL;
}
