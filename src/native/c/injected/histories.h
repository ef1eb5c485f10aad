// What each site and each stack held at the checks so far, and so which of them keep rising.

static struct site_history {
  int64_t first, highest;
  // The bytes per second of its last two rises.
  float paces[2];
  // For each of the last three checks, a bit for whether it was higher than ever. The latest is the lowest bit.
  uint8_t risen, was_searched;
  // The stack sites that rise fastest, of Python's and of the native ones, or 0.
  uint16_t stack, native_stack;
  // What it gained in a trial is still there.
  uint8_t has_stayed;
} histories[TL_SITES][TL_LAYERS];

static int is_rising(const struct site_history *history) {
  return history->has_stayed || (history->risen & 1 && history->risen & 6);
}

// Of two rises it takes the slower, since what is set up only once may be large.
static float steady_pace(const struct site_history *history) {
  return history->paces[history->paces[1] < history->paces[0]];
}

// Returns the gain above its highest level so far.
static int64_t add_check(struct site_history *history, int64_t live, double seconds, int is_first) {
  int64_t gain = live - history->highest;
  if (gain > 0) {
    history->highest = live;
    history->paces[1] = history->paces[0], history->paces[0] = (float)((double)gain / seconds);
  }
  if (is_first) history->first = live;
  history->risen = (uint8_t)(history->risen << 1 | (gain > 0 && !is_first));
  return gain;
}

// A stack starts with no bytes, so its first rise may be of temporary blocks alone. The second tells.
// Returns whether a site has its first stack.
static int check_stacks(uint32_t first, int count, double seconds, int is_first) {
  int has_new = 0;
  for (uint32_t site = first; site < first + (uint32_t)count; site++)
    for (uint32_t layer = 0; layer < TL_LAYERS; layer++) {
      struct site_history *history = &histories[site][layer], *of_line = &histories[line_site(site)][layer];
      add_check(history, LOAD(STACK_SITE(site).live[layer]), seconds, is_first);
      uint16_t *fastest = first == FIRST_STACK_SITE ? &of_line->stack : &of_line->native_stack;
      const struct site_history *best = *fastest ? &histories[*fastest][layer] : NULL;
      if (!is_rising(history) || (best && is_rising(best) && steady_pace(best) >= steady_pace(history))) continue;
      has_new |= !best;
      *fastest = (uint16_t)site;
    }
  return has_new;
}
