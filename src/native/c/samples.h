// Takes a sample at the end of an iteration, for both engines and for `watch`. Samples are thinned,
// so that a recording grows only with the logarithm of its run. `RingEntry` in `messages.rs` reads the records.

enum { STATUS_BYTES = 4096, RING_RECORDS = 1 << 15, RECORD_WORDS = 8, AXIS_SHIFT = 56 };
enum { NOT_SAMPLED = -1, SAMPLE_TAG = 0, DEVICE_TAG = -1, LOOP_TAG = -2, LOOP_END_TAG = -3 };
enum { SAMPLE_LIVE = 2, SAMPLE_PEAK = 5, SAMPLE_RESIDENT = 6, SAMPLE_SECONDS = 7 };
enum { SEND_IF_DUE, SEND_NOW, SEND_LATER };
// `Sent` in `counter.rs`.
enum { SENT_NOTHING, SENT_ROW, SENT_FULL_ROW };

// `ring.rs` has the same layout.
struct ring {
  int64_t written, read, line, device_bytes;
  // The number of the record at the start of `records`. It may change only while the ring is empty.
  int64_t first;
  int64_t records[RING_RECORDS][RECORD_WORDS];
  struct peak peaks[2];
};

// Something with N "per doubling" is sampled on each of the first 2N iterations. After that its stride
// doubles whenever the number of iterations does.
enum { SITES_PER_DOUBLING = 64 };
struct sampling {
  int64_t rows_per_doubling, resident_per_doubling;
  // Reading /proc takes 30 to 50 µs, so other rows get a resident size only this often.
  double seconds_between_resident;
  // A watched program must never wait for its driver, which may have exited.
  int waits_for_driver;
};
static const struct sampling LIBTORCH_ENGINE = {10000, 128, 0.004, 1};
#ifdef TL_INJECTED
static const struct sampling PYTHON_ENGINE = {10000, 16, 0.05, 1}, WATCH = {2000, 16, 0.05, 0};
#endif

static struct stream {
  // The lowest sample since the last row, with the highest peak, so that thinning keeps the floor.
  int64_t pending[RECORD_WORDS], pending_total, peak;
  // The highest point since its last sample, as far as another axis has taken it.
  int64_t peak_elsewhere;
  int has_pending;
  int64_t sent[TL_SITES][TL_LAYERS];
} streams[AXES];

static double sampled_at, resident_read_at;

static inline int is_due(int64_t iteration, int64_t per_doubling) {
  int64_t stride = (int64_t)1 << (63 - __builtin_clzll((uint64_t)(iteration / per_doubling) | 1));
  return ((iteration + 1) & (stride - 1)) == 0;
}

static inline int has_sites(int64_t iteration, int when) {
  return when == SEND_NOW || is_due(iteration, SITES_PER_DOUBLING);
}

static int push(const struct sampling *sampling, struct ring *ring, const int64_t record[RECORD_WORDS]) {
  while (ring->written - __atomic_load_n(&ring->read, __ATOMIC_ACQUIRE) >= RING_RECORDS) {
    if (!sampling->waits_for_driver) return 0;
    usleep(200);
  }
  __builtin_memcpy(ring->records[(ring->written - ring->first) % RING_RECORDS], record, sizeof ring->records[0]);
  __atomic_store_n(&ring->written, ring->written + 1, __ATOMIC_RELEASE);
  return 1;
}

static void read_status(char text[STATUS_BYTES]) {
  static int kept = -1;
  int file = kept >= 0 ? kept : open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  ssize_t length = pread(file, text, STATUS_BYTES - 1, 0);
#ifdef TL_INJECTED
  // A user's program may fork, or close any descriptor.
  if (file >= 0) close(file);
#else
  kept = file;
#endif
  text[length > 0 ? length : 0] = 0;
}

// 0 if it is missing.
static int64_t status_field(const char *text, const char *name) {
  const char *field = strstr(text, name);
  return field ? atoll(field + strlen(name)) : 0;
}

// The same figure as `system::Resident`.
int64_t tl_resident(void) {
  char text[STATUS_BYTES];
  read_status(text);
  int64_t kib = status_field(text, "\nRssAnon:") + status_field(text, "\nRssShmem:");
  if (!kib) kib = status_field(text, "\nVmRSS:");
  return kib ? (kib + status_field(text, "\nVmSwap:")) * 1024 : NOT_SAMPLED;
}

static int send_row(const struct sampling *sampling, struct ring *ring, struct stream *stream, int is_full) {
  int reads_resident = is_full || sampled_at - resident_read_at >= sampling->seconds_between_resident;
  if (reads_resident) resident_read_at = sampled_at;
  stream->pending[SAMPLE_RESIDENT] = reads_resident ? tl_resident() : NOT_SAMPLED;
  stream->pending[SAMPLE_PEAK] = stream->peak;
  stream->has_pending = 0;
  return !push(sampling, ring, stream->pending) ? SENT_NOTHING : is_full ? SENT_FULL_ROW : SENT_ROW;
}

// Sends the sites below `end` that changed. The first is always sent, to mark that this iteration was sampled.
static void send_sites(const struct sampling *sampling, struct ring *ring, struct stream *stream, int64_t stamp,
                       int end) {
  for (int site = TL_NO_LINE; site < end; site++) {
    int64_t record[RECORD_WORDS] = {site, stamp}, *live = &record[SAMPLE_LIVE];
    tl_read_site((uint32_t)site, live);
    int is_new = site == TL_NO_LINE || memcmp(stream->sent[site], live, sizeof stream->sent[site]) != 0;
    if (is_new && push(sampling, ring, record)) memcpy(stream->sent[site], live, sizeof stream->sent[site]);
  }
}

// Inlined, so that each caller divides by constants.
__attribute__((always_inline)) static inline int take_sample(const struct sampling *sampling, struct ring *ring,
                                                             int axis, int64_t iteration, double seconds, int sites_end,
                                                             int when) {
  struct stream *stream = &streams[axis];
  int64_t stamp = (int64_t)axis << AXIS_SHIFT | iteration;
  int64_t sample[RECORD_WORDS] = {SAMPLE_TAG, stamp}, *live = &sample[SAMPLE_LIVE];
  sampled_at = seconds;
  STORE(iterations_done[axis], iteration + 1);
  __builtin_memcpy(&sample[SAMPLE_SECONDS], &seconds, sizeof seconds);
  tl_read(live);
  int64_t total = live[TL_TENSOR] + live[TL_HEAP] + live[TL_DEVICE_TENSOR], peak = tl_take_peak();
#ifdef TL_INJECTED
  for (int other = 0; is_native && other < AXES; other++)
    if (peak > streams[other].peak_elsewhere) streams[other].peak_elsewhere = peak;
  if (is_native) peak = stream->peak_elsewhere, stream->peak_elsewhere = 0;
#endif
  if (!stream->has_pending || peak > stream->peak) stream->peak = peak;
  if (!stream->has_pending || total <= stream->pending_total) {
    __builtin_memcpy(stream->pending, sample, sizeof sample);
    stream->pending_total = total;
  }
  stream->has_pending = 1;
  if (when == SEND_LATER || (when == SEND_IF_DUE && !is_due(iteration, sampling->rows_per_doubling)))
    return SENT_NOTHING;

  int sent = send_row(sampling, ring, stream, when == SEND_NOW || is_due(iteration, sampling->resident_per_doubling));
  if (sent && has_sites(iteration, when)) send_sites(sampling, ring, stream, stamp, sites_end);
  return sent;
}

// From now on.
void tl_note_peaks_in(struct ring *ring) { STORE(peaks, ring ? ring->peaks : NULL); }

int tl_are_sites_due(int64_t iteration) { return is_due(iteration, SITES_PER_DOUBLING); }

// For the libtorch engine, whose worker numbers the iterations and the sites itself.
int tl_sample(struct ring *ring, int64_t iteration, double seconds, uint16_t last_site, _Bool is_last) {
  return take_sample(&LIBTORCH_ENGINE, ring, 0, iteration, seconds, last_site + 1, is_last ? SEND_NOW : SEND_IF_DUE);
}

int tl_flush(struct ring *ring) {
  return streams->has_pending ? send_row(&LIBTORCH_ENGINE, ring, streams, 0) : SENT_NOTHING;
}
