// Finds the user's line that a Python thread is on, at the moment it allocates.
//
// A trace function would slow every call and displace debuggers. So this walks the thread's own
// frames, as tracemalloc does, up to the first whose code the agent has registered. Only frames are
// read: a code object's address serves as a key. `agent/layout.py` measures the layout.

struct frame_layout {
  // From the thread's state to its innermost frame, through a second pointer unless that is -1.
  int32_t first, second;
  int32_t previous, code, instruction;
  // The instruction is either a pointer, this far into the code object at offset 0, or, where
  // this is 0, an int that counts in units of `scale` bytes.
  int32_t pointer_base, scale;
  // Where a frame's variables begin, and where a frame object points to its frame, or 0 if it is the frame.
  int32_t locals, frame_data;
  // In a code object, the tuples that name those variables, in order. 0 past the last.
  int32_t names[3];
};

// One for each two bytes of bytecode.
struct instruction {
  int32_t line;
  uint32_t site;
};

struct code {
  uintptr_t address;
  int64_t file;
  // Null for code under which nothing is counted: the agent's own, and imports.
  struct instruction *instructions;
  size_t count;
  // A launcher's line counts only where no other registered code is running.
  int is_launcher;
};

enum { CODE_BUCKETS = 1 << 18, MAX_WALK_DEPTH = 512, TAG_BITS = 7 };
// Of 16 KiB, less what may lie before the outermost frame that we see and after the start of another.
enum { FIRST_CHUNK_BYTES = 14 << 10 };

static struct frame_layout layout;
static void *(*thread_state)(void);
static struct code *codes[CODE_BUCKETS];
// Most frames are a library's, and this small table says so without a miss in the processor's cache.
static uint8_t may_be_registered[1 << 12];
static int code_count;
static int64_t *beacon;
PER_THREAD uint32_t operator_site;

static inline struct code **bucket_of(uintptr_t address) {
  uint64_t bucket = mix(address);
  while (codes[bucket % CODE_BUCKETS] && codes[bucket % CODE_BUCKETS]->address != address) bucket++;
  return &codes[bucket % CODE_BUCKETS];
}

// Of the instruction that a frame is at, in bytes.
static inline size_t offset_in(uintptr_t code, uintptr_t frame) {
  return layout.pointer_base ? word_at(frame, layout.instruction) - code - (size_t)layout.pointer_base
                             : (size_t)*(const int32_t *)(frame + (uintptr_t)layout.instruction) * (size_t)layout.scale;
}

static inline uint32_t site_in(const struct code *code, uintptr_t frame) {
  if (!code->instructions) return TL_UNCOUNTED;
  size_t offset = offset_in(code->address, frame);
  // A frame that has not started is just before its first instruction.
  struct instruction *instruction = &code->instructions[offset / 2 < code->count ? offset / 2 : 0];
  if (__builtin_expect(!instruction->site, 0)) instruction->site = site_of(code->file, instruction->line, 0);
  if (beacon) STORE(*beacon, instruction->line);
  return instruction->site;
}

// An operator allocates dozens of times under one frame, so the main thread remembers its last walk.
// A frame that has returned may still be read only in the first chunk of that thread's stack of
// frames (from Python 3.11), which is never freed.
static struct {
  uintptr_t state, stack, top, top_code, frame;
  const struct code *code;
} last_walk;

static inline uintptr_t code_of(uintptr_t frame) { return word_at(frame, layout.code) & ~(uintptr_t)TAG_BITS; }

static inline uintptr_t innermost_frame(uintptr_t state) {
  uintptr_t frame = state ? word_at(state, layout.first) : 0;
  return frame && layout.second >= 0 ? word_at(frame, layout.second) : frame;
}

static uint32_t walk(uintptr_t top) {
  const struct code *found = NULL;
  uintptr_t frame = top, found_in = 0;
  for (int depth = 0; frame && depth < MAX_WALK_DEPTH; depth++, frame = word_at(frame, layout.previous)) {
    uintptr_t address = code_of(frame);
    const struct code *code = may_be_registered[mix(address) % sizeof may_be_registered] ? *bucket_of(address) : NULL;
    if (!code || (code->is_launcher && found)) continue;
    found = code, found_in = frame;
    if (!code->is_launcher) break;
  }
  if (!found) return TL_NO_LINE;
  if (is_owner) {
    last_walk.top = found_in - last_walk.stack < FIRST_CHUNK_BYTES ? top : 0;
    last_walk.top_code = code_of(top), last_walk.frame = found_in, last_walk.code = found;
  }
  return site_in(found, found_in);
}

// For each site. `checks.h` sets it for those that grow.
static uint8_t wants_stack[FIRST_STACK_SITE];
// Each check allows so many more, which bounds their cost.
static int64_t stacks_allowed;
static uint32_t stack_site(uint32_t site, uintptr_t frame);

static inline uint32_t site_now(void) {
  if (operator_site) return operator_site;
  void *(*state_of_thread)(void) = LOAD(thread_state);
  if (!state_of_thread) return LOAD(current_site);
  uintptr_t top = innermost_frame(is_owner && last_walk.state ? last_walk.state : (uintptr_t)state_of_thread());
  // A thread that runs no Python works for the one that last did.
  if (!top) return LOAD(current_site);
  int is_same = is_owner && top == last_walk.top && code_of(top) == last_walk.top_code &&
                code_of(last_walk.frame) == last_walk.code->address;
  uint32_t site = is_same ? site_in(last_walk.code, last_walk.frame) : walk(top);
  if (__builtin_expect(LOAD(stacks_allowed) > 0, 0) && LOAD(wants_stack[site])) site = stack_site(site, top);
  if (site != LOAD(current_site)) STORE(current_site, site);
  return site;
}

// On the main thread. Null ends it, before the interpreter frees its threads' states.
void tl_follow_frames(const struct frame_layout *measured) {
  void *(*state_of_thread)(void) = measured ? PyGILState_GetThisThreadState : NULL;
  if (measured) {
    layout = *measured;
    last_walk.state = (uintptr_t)state_of_thread();
    // The interpreter's own entry frames lie far off, on the C stack.
    uintptr_t top = innermost_frame(last_walk.state);
    for (uintptr_t frame = top; frame && layout.pointer_base; frame = word_at(frame, layout.previous))
      if (top - frame < FIRST_CHUNK_BYTES) last_walk.stack = frame;
  }
  __atomic_store_n(&thread_state, state_of_thread, __ATOMIC_RELEASE);
}

// A child may have been forked by another thread than the main one.
static void forget_last_walk(void) {
  if (!is_owner) memset(&last_walk, 0, sizeof last_walk);
}

// Under the GIL. The caller keeps the code object alive for good, unless this returns false.
int tl_register_code(uintptr_t address, int64_t file, const int32_t *lines, size_t count, int is_launcher) {
  if (code_count >= CODE_BUCKETS / 2 || *bucket_of(address)) return 0;
  struct code *code = calloc(1, sizeof *code + count * sizeof(struct instruction));
  if (!code) return 0;
  *code = (struct code){address, file, count ? (struct instruction *)(code + 1) : NULL, count, is_launcher};
  for (size_t at = 0; at < count; at++) code->instructions[at].line = lines[at];
  __atomic_store_n(bucket_of(address), code, __ATOMIC_RELEASE);
  may_be_registered[mix(address) % sizeof may_be_registered] = 1;
  code_count++;
  return 1;
}

void tl_begin_operator(const char *name) {
  uint32_t site = site_to_charge();
  if (site == TL_UNCOUNTED) return;
  operator_site = site_of(site_names[site].file, site_names[site].line, operator_of(name));
  STORE(current_site, operator_site);
}

void tl_end_operator(int role) {
  if (operator_site && role > site_names[operator_site].role) site_names[operator_site].role = (uint16_t)role;
  operator_site = 0;
}
