// What each site and each stack held at the checks so far, and so which of them keep rising.

static struct site_history {
  int64_t first, highest;
  // The bytes per second of its last two rises.
  float paces[2];
  // For each of the last three checks, a bit for whether it was higher than ever. The latest is the lowest bit.
  uint8_t risen, was_searched;
  // The stack site that rises fastest, or 0.
  uint16_t stack;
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
static int check_stacks(double seconds, int is_first) {
  int has_new = 0;
  for (int at = 0; at < LOAD(stack_count); at++)
    for (uint32_t layer = 0; layer < TL_LAYERS; layer++) {
      struct site_history *history = &histories[FIRST_STACK_SITE + at][layer],
                          *of_line = &histories[stack_sites[at].line_site][layer];
      add_check(history, LOAD(stack_sites[at].live[layer]), seconds, is_first);
      const struct site_history *best = of_line->stack ? &histories[of_line->stack][layer] : NULL;
      if (!is_rising(history) || (best && is_rising(best) && steady_pace(best) >= steady_pace(history))) continue;
      has_new |= !best;
      of_line->stack = (uint16_t)(FIRST_STACK_SITE + at);
    }
  return has_new;
}
