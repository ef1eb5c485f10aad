// Spares most small blocks the search for their stack, which is most of what watching a native program costs.
//
// Nearly all of them are gone by the end of their iteration. A kind of block is one size at one depth of the stack.
// Where no site of some kind has kept anything between two checks, blocks of that kind are counted without a site. As
// soon as those do add up, every kind gets its stacks again.

enum { KINDS = 1 << 13, MAX_BYTES_OF_A_TEMPORARY = 512 };
// What the blocks without a site may gain by the end of an iteration, and at any time.
enum { MAX_GAIN_WITHOUT_SITE = 1 << 10, MAX_TEMPORARY_BYTES = 256 << 10 };

static uint8_t is_temporary[KINDS];
static int64_t bytes_without_site;
static struct {
  uint16_t kind;
  // Since the last check.
  uint8_t has_allocated;
} site_uses[FIRST_STACK_SITE];

static inline uint16_t kind_of(const void *frame, size_t bytes) {
  return mix(((uintptr_t)&is_paused - (uintptr_t)frame) << 10 ^ bytes) % KINDS;
}

static inline int has_gained_without_site(int64_t most) {
  int64_t live = LOAD(own.by_site[TL_NO_LINE][TL_HEAP]) + LOAD(shared.by_site[TL_NO_LINE][TL_HEAP]);
  if (__builtin_expect(live <= LOAD(bytes_without_site) + most, 1)) return 0;
  STORE(bytes_without_site, live);
  for (int kind = 0; kind < KINDS; kind++) STORE(is_temporary[kind], 0);
  return 1;
}

// After each check of a loop.
static void find_temporaries(void) {
  if (checker.checks < 3) has_gained_without_site(0);
  for (int keeps = 0; keeps < 2; keeps++)
    for (int site = TL_NO_LINE + 1; site < LOAD(site_count); site++) {
      const struct site_history *history = &histories[site][TL_HEAP];
      if (keeps ? history->risen & 7 || (site_uses[site].has_allocated && history->highest) : site_uses[site].has_allocated)
        STORE(is_temporary[site_uses[site].kind], !keeps && checker.checks >= 3);
      if (keeps) STORE(site_uses[site].has_allocated, 0);
    }
}
