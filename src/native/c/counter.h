// The malloc counter's interface. `counter.rs` mirrors it.
#pragma once
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum tl_layer { TL_TENSOR, TL_HEAP, TL_DEVICE_TENSOR, TL_LAYERS };

// A site is a number that the worker gives to a (line, operator) pair.
enum { TL_UNCOUNTED = 0, TL_NO_LINE = 1, TL_SITES = 1 << 16 };

// Makes the calling thread the one that counts without atomic operations. Call it once.
void tl_claim_thread(void);
// Charges what any thread allocates from now on to `site`.
void tl_set_site(uint32_t site);
// Where `tl_set_site` stores, for a caller that cannot afford the call.
uint32_t *tl_site_word(void);
// The site to charge on this thread: TL_UNCOUNTED while it is paused.
uint32_t tl_site(void);
// Keeps this thread's allocations out of the figures, or lets them in. Returns the old state.
int tl_pause(int paused);
// Keeps what the code at these addresses allocates out of the figures. At most TL_IGNORED ranges.
enum { TL_IGNORED = 8 };
void tl_ignore(uintptr_t start, uintptr_t length);
// What the code at these addresses takes from `posix_memalign` is tensor storage.
void tl_take_for_tensors(uintptr_t start, uintptr_t length);
// Whether that code has taken any.
int tl_has_seen_tensors(void);
void tl_count(uint32_t layer, uint32_t site, int64_t bytes);
// Counts a block that does not come from malloc, at the current site, until it is untracked.
void tl_track(uint32_t layer, const void *data, int64_t bytes);
void tl_untrack(const void *data);
// From now on, tracks the blocks of the CUDA caching allocator.
void tl_follow_gpu_blocks(void);
void tl_read(int64_t out[TL_LAYERS]);
// The highest sum of all layers since the last call.
int64_t tl_take_peak(void);
void tl_read_site(uint32_t site, int64_t out[TL_LAYERS]);

#ifdef __cplusplus
}
#endif
