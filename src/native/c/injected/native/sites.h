// Gives each block of a native program the site of its whole stack, and starts all that such a program needs.

// A block this large is worth unwinding for, even if it is the only one.
enum { MIN_BYTES_THAT_MATTER = 64 << 10 };

__attribute__((noinline)) static void check_native_by_the_clock(void) {
  ASIDE;
  STORE(slot->wants_check, 0);
  if (!try_lock(&checking_lock)) return;
  if (checker.axis == CLOCK_AXIS) check_sites(place_now(), 0);
  unlock(&checking_lock);
}

__attribute__((noinline)) static uint32_t site_of_stack(uint32_t layer, size_t bytes, uint16_t kind) {
  const uint64_t *frame = __builtin_frame_address(0);
  // Once a loop runs, so is a smaller one, which may be the storage of a container that grows.
  size_t enough = LOAD(checker.axis) == CLOCK_AXIS ? MIN_BYTES_THAT_MATTER : MAX_BYTES_OF_A_TEMPORARY;
  int matters = layer != TL_HEAP || bytes >= enough || !this_thread.stack;
  struct native_stack *stack = stack_above(frame, matters, MAX_NATIVE_DEPTH);
  uint32_t site = stack ? LOAD(stack->site) : TL_NO_LINE;
  if (__builtin_expect(!site, 0)) STORE(stack->site, site = site_of(-(int64_t)stack->logged, 0, 0));
  if (__builtin_expect(stack && !this_thread.stack, 0)) register_thread();
  if (stack) this_thread = (struct thread){frame, stack};
  if (layer == TL_HEAP && !LOAD(site_uses[site].has_allocated)) STORE(site_uses[site].kind, kind), STORE(site_uses[site].has_allocated, 1);

  if (layer == TL_TENSOR && !(LOAD(slot->capabilities) & TL_COUNTS_TENSORS)) tl_announce(TL_COUNTS_TENSORS);
  if (layer != TL_HEAP && site != TL_NO_LINE) follow_pattern(site, bytes);
  if (__builtin_expect(LOAD(slot->wants_check), 0) && !only_times) check_native_by_the_clock();
  return only_times ? TL_UNCOUNTED : site;
}

static inline uint32_t native_site(uint32_t layer, size_t bytes) {
  uint16_t kind = kind_of(__builtin_frame_address(0), bytes);
  if (layer == TL_HEAP && only_times) return TL_UNCOUNTED;
  int is_spared = layer == TL_HEAP && bytes <= MAX_BYTES_OF_A_TEMPORARY && LOAD(is_temporary[kind]);
  return is_spared && !has_gained_without_site(MAX_TEMPORARY_BYTES) ? TL_NO_LINE : site_of_stack(layer, bytes, kind);
}

static int take_executable(struct dl_phdr_info *object, size_t size UNUSED, void *unused UNUSED) {
  own_code = segments_of(object, PF_X);
  return 1;
}

// False for Python, and for a program that embeds it.
static int enter_native(void) {
  const char *mailbox = getenv("TORCHLEAK_MAILBOX");
  if (slot == &private_slot || !mailbox || strncmp(mailbox, "/proc/", 6) != 0 || !open_stack_log()) return 0;
  snprintf(mailbox_path, sizeof mailbox_path, "%s", mailbox);
  if (PySys_AddAuditHook) return 0;
  // The mailbox lies in /proc, under the driver.
  set_tool(getppid() != atoi(mailbox + strlen("/proc/")));
  dl_iterate_phdr(take_if_c10, NULL);
  dl_iterate_phdr(take_executable, NULL);
  tl_announce(TL_IS_NATIVE);
  start_checks_over();
  clears_blocks = !only_times, follows_gpu_blocks = 1;
  STORE(current_site, TL_NO_LINE);
  return is_native = 1;
}
