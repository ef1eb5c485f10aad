// Notes from where the sites that grew are freed in the end, if they ever are.

enum { MAX_SITES_AWAITED = 16 };

static int64_t released_below[FIRST_STACK_SITE];
static int has_awaited;

// After each check. A site counts as released once it holds less than half of what it gained, which freeing its
// temporary blocks cannot bring about.
static void await_releases(void) {
  for (const struct growth *grown_at = growing; grown_at < growing + growing_count; grown_at++) {
    if (grown_at >= growing + MAX_SITES_AWAITED && !awaits_release[grown_at->site]) continue;
    const struct site_history *history = &histories[grown_at->site][grown_at->layer];
    STORE(released_below[grown_at->site], (history->highest - history->first) / 2);
    if (!awaits_release[grown_at->site]) post("{\"Fate\":[%" PRId64 ",\"Grows\"]}", -site_names[grown_at->site].file);
    STORE(awaits_release[grown_at->site], has_awaited = 1);
  }
}

__attribute__((noinline)) static void note_free(uint32_t site, int64_t change) {
  int64_t live[TL_LAYERS];
  tl_read_site(site, live);
  if (is_moving || live[TL_TENSOR] + live[TL_HEAP] + live[TL_DEVICE_TENSOR] + change > LOAD(released_below[site])) return;
  if (!__atomic_exchange_n(&awaits_release[site], 0, __ATOMIC_RELAXED)) return;
  const struct native_stack *stack = stack_above(__builtin_frame_address(0), 1, MAX_NATIVE_DEPTH);
  post("{\"Fate\":[%" PRId64 ",{\"Freed\":%u}]}", -site_names[site].file, stack ? stack->logged : 0);
}

// Without this, the process was killed before it could free anything.
__attribute__((destructor)) static void note_exit(void) {
  if (has_awaited && slot != &private_slot) post("\"Exits\"");
}
