// Remembers what each site held at the highest point, on the host and on the device.
//
// A copy of all sites at each new record would cost more than the program does. So one is made when a record passes
// the last copy by 1/128, which happens only about a thousand times in any run. The copies lie in the ring, so the
// driver has them even if the process is killed.

enum { AXES = 7, PEAK_STEP_SHIFT = 7, MIN_PEAK_STEP = 4 << 10 };

// `ring.rs` has the same layout.
struct peak {
  int64_t bytes, next_copy, site_count, iterations[AXES];
  int64_t by_site[TL_SITES][TL_LAYERS];
};

// The host's, and then the device's. Null while nobody reads them.
static struct peak *peaks;
static int64_t iterations_done[AXES];
// One more than the highest site that has had a block.
static uint32_t sites_in_use;

__attribute__((noinline)) static void note_record(struct peak *peak, int64_t bytes) {
  static int is_copying;
  for (int axis = 0; axis < AXES; axis++) STORE(peak->iterations[axis], LOAD(iterations_done[axis]));
  STORE(peak->bytes, bytes);
  if (bytes < LOAD(peak->next_copy) || __atomic_exchange_n(&is_copying, 1, __ATOMIC_ACQUIRE)) return;
  STORE(peak->next_copy, bytes + (bytes >> PEAK_STEP_SHIFT) + MIN_PEAK_STEP);
  uint32_t sites = LOAD(sites_in_use);
  for (uint32_t site = 0; site < sites; site++)
    for (int layer = 0; layer < TL_LAYERS; layer++)
      peak->by_site[site][layer] = LOAD(own.by_site[site][layer]) + LOAD(shared.by_site[site][layer]);
  peak->site_count = sites;
  __atomic_store_n(&is_copying, 0, __ATOMIC_RELEASE);
}

// After a block of this layer has been counted.
static inline void note_peak(uint32_t layer, uint32_t site, int64_t total) {
  if (__builtin_expect(site >= LOAD(sites_in_use), 0)) STORE(sites_in_use, site + 1);
  int64_t on_device = LOAD(own.live[TL_DEVICE_TENSOR]) + LOAD(shared.live[TL_DEVICE_TENSOR]);
  int64_t bytes = layer == TL_DEVICE_TENSOR ? on_device : total - on_device;
  struct peak *both = LOAD(peaks);
  if (both && __builtin_expect(bytes > LOAD(both[layer == TL_DEVICE_TENSOR].bytes), 0))
    note_record(&both[layer == TL_DEVICE_TENSOR], bytes);
}
