// Tells apart the native stacks under a line whose heap grows, so that a loss inside a library has a function.
//
// Each pair of a site and a native stack gets a stack site, which counts for that site too.

enum { TRACED_BUCKETS = 2 * NATIVE_STACK_SITES };

// For each site that is no stack site.
static uint8_t is_traced[FIRST_STACK_SITE];
static int traced_count;

// It is `site` itself where the stack is not known, or the table is full.
__attribute__((noinline)) static uint32_t traced_site(uint32_t site) {
  static uint16_t buckets[TRACED_BUCKETS];
  const struct native_stack *stack = stack_above(__builtin_frame_address(0), 0, MAX_DEPTH_UNDER_A_LINE);
  if (!stack || !stack->logged) return site;
  uint16_t *bucket, found;
  for (uint64_t at = combine(site, stack->logged);; at++) {
    if (!(found = __atomic_load_n(bucket = &buckets[at % TRACED_BUCKETS], __ATOMIC_ACQUIRE))) break;
    if (STACK_SITE(found).parent == site && STACK_SITE(found).logged == stack->logged) return found;
  }
  if (!try_lock(&unwinding_lock)) return site;
  if (!*bucket && traced_count < NATIVE_STACK_SITES) {
    found = (uint16_t)(FIRST_NATIVE_STACK_SITE + traced_count);
    int64_t *for_driver = stack_log->traced_site ? &log_entry(stack->logged)->figure : NULL;
    STACK_SITE(found) = (struct stack_site){{0}, line_site(site), site, stack->logged, for_driver};
    STORE(traced_count, traced_count + 1);
    __atomic_store_n(bucket, found, __ATOMIC_RELEASE);
  }
  unlock(&unwinding_lock);
  return found ? found : site;
}

__attribute__((always_inline)) static inline uint32_t site_of_block(uint32_t layer, uint32_t site, size_t bytes UNUSED) {
#ifdef TL_INJECTED
  if (is_native) return site == TL_NO_LINE ? native_site(layer, bytes) : site;
  // In a watched program, only beside Python's own stacks, whose number is bounded.
  if (!LOAD(has_traced_site) || (site < FIRST_STACK_SITE && !stack_log->traced_site)) return site;
#endif
  int is_wanted = LOAD(has_traced_site) && layer == TL_HEAP && site < FIRST_NATIVE_STACK_SITE;
  return __builtin_expect(is_wanted, 0) && LOAD(is_traced[line_site(site) % FIRST_STACK_SITE]) ? traced_site(site) : site;
}

__attribute__((constructor)) static void trace_for_driver(void) {
  if (open_stack_log() && stack_log->traced_site) is_traced[stack_log->traced_site % FIRST_STACK_SITE] = has_traced_site = 1;
}
