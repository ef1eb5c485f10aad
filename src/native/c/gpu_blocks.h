// Charges each block of the CUDA caching allocator to its site, on whichever thread it is allocated or freed.
//
// The allocator tells `c10::reportMemoryUsageToProfiler` of every block, whether or not a profiler runs. That is a call
// from one library to another, so we can listen in and pass it on. The allocator's own trace hook would not do: it
// gives the size that was asked for and not the block's, exists only from 2.2, and cannot be attached before CUDA has
// started.

// `c10::Device`, and its type for CUDA.
struct device {
  int8_t type, index;
};
enum { CUDA_DEVICE = 1 };

static int follows_gpu_blocks;

void tl_follow_gpu_blocks(void) { STORE(follows_gpu_blocks, 1); }

#ifdef TL_INJECTED
static void note_gpu_totals(int gpu, size_t allocated, size_t reserved);
#else
#define note_gpu_totals(...) (void)0
#endif

#define LISTEN_TO(name)                                                                               \
  void name(void *data, int64_t bytes, size_t allocated, size_t reserved, struct device device) {     \
    static __typeof__(&name) report;                                                                  \
    if (device.type == CUDA_DEVICE && LOAD(follows_gpu_blocks)) {                                     \
      bytes > 0 ? tl_track(TL_DEVICE_TENSOR, data, bytes) : tl_untrack(data);                         \
      note_gpu_totals(device.index, allocated, reserved);                                             \
    }                                                                                                 \
    if (!LOAD(report)) STORE(report, find_for(CALLER, #name));                                        \
    if (LOAD(report) && LOAD(report) != name) LOAD(report)(data, bytes, allocated, reserved, device); \
  }

// The totals are signed before 2.0.
LISTEN_TO(_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE)
LISTEN_TO(_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE)
