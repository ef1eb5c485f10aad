// Tells under which native stack a block is allocated, at a fraction of the cost of unwinding.
//
// libgcc's unwinder takes some 30 µs for one of libtorch's stacks, so each stack is unwound only once. That shows where
// its return addresses lie, and a later allocation is under the same stack if they are all there again. The first one
// that differs leads to the next stack to try, as in a trie. Stacks go into a log that the driver maps to functions and
// lines. `stack_log.rs` reads it.
//
// The unwinder is linked statically. The program's own may allocate while it holds a lock, and loading the system's
// would keep libtorch from loading a newer one.

enum { STACK_LOG_BYTES = 32 << 20, MAX_NATIVE_DEPTH = 160, MAX_DEPTH_UNDER_A_LINE = 48 };
enum { KNOWN_BUCKETS = 1 << 16, MAX_KNOWN = 40000, KNOWN_BYTES = 32 << 20, SIGHTINGS = 1 << 14, OBJECT_BUCKETS = 1 << 10 };
// Unwinding may take this long, and this share of the run. For tensors it may take twice that.
#define FREE_SECONDS_TO_UNWIND 0.1
#define MAX_SHARE_TO_UNWIND 0.03

// All processes of a job append to it. An entry is known by its offset.
static struct stack_log {
  int64_t used;
  // In a scenario's worker: the site whose stacks are wanted.
  int64_t traced_site;
} *stack_log;

// A stack's addresses follow it, innermost first. With a depth of 0 it is an executable or a library, and its path follows.
struct log_entry {
  uint32_t bytes, depth;
  // For a stack, the bytes in use of `traced_site`. For a file, when it was last changed.
  int64_t figure;
};

struct address {
  uint32_t object, offset;
};

static struct native_stack {
  uint64_t key, hash;
  uint32_t logged, depth, site;
  // Each return address, and above it the number of words from the one before.
  uint64_t frames[];
} *next_known;
enum { ADDRESS_BITS = 48 };
#define ADDRESS_MASK (((uint64_t)1 << ADDRESS_BITS) - 1)

static char *known_stacks;
// Offsets into `known_stacks`. Stacks whose frames vary in size have several keys for one hash.
static uint32_t known_by_key[KNOWN_BUCKETS], known_by_hash[KNOWN_BUCKETS];
static int known_count, unwinding_lock;
static double unwinding_since, seconds_unwinding;
static int64_t max_log_bytes = STACK_LOG_BYTES;

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline uint64_t combine(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
  return hash ^ hash >> 29;
}

// ---- The log ----

static inline struct log_entry *log_entry(uint32_t offset) { return (struct log_entry *)((char *)stack_log + offset); }

// 0 if the log is full.
static uint32_t append_to_log(const void *data, size_t length, uint32_t depth, int64_t figure) {
  uint32_t bytes = (uint32_t)(sizeof(struct log_entry) + (length + 7) / 8 * 8);
  int64_t offset = __atomic_fetch_add(&stack_log->used, bytes, __ATOMIC_RELAXED);
  if (offset + bytes > STACK_LOG_BYTES) return 0;
  *log_entry((uint32_t)offset) = (struct log_entry){bytes, depth, figure};
  memcpy(log_entry((uint32_t)offset) + 1, data, length);
  return (uint32_t)offset;
}

// Under `unwinding_lock`.
static uint32_t log_object(const struct dl_phdr_info *object) {
  static struct {
    uint64_t hash;
    uint32_t offset;
  } logged[OBJECT_BUCKETS], *entry;
  static char path[2 * PATH_MAX];
  uint64_t hash = combine(1, object->dlpi_addr);
  for (const char *letter = object->dlpi_name; *letter; letter++) hash = combine(hash, (uint8_t)*letter);
  if ((entry = &logged[hash % OBJECT_BUCKETS])->hash == hash) return entry->offset;

  memset(path, 0, sizeof path);
  if (!*object->dlpi_name) (void)!readlink("/proc/self/exe", path, PATH_MAX);
  else if (*object->dlpi_name != '/' && getcwd(path, PATH_MAX)) strcat(path, "/");
  strncat(path, object->dlpi_name, PATH_MAX - 1);
  struct stat file = {0};
  stat(path, &file);
  entry->hash = hash;
  return entry->offset = append_to_log(path, strlen(path) + 1, 0, file.st_mtim.tv_sec * 1000000000 + file.st_mtim.tv_nsec);
}

// From the start of an object's first segment of this kind to the end of its last.
static struct range segments_of(const struct dl_phdr_info *object, uint32_t flag) {
  struct range range = {0, 0};
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
    if (part->p_type != PT_LOAD || !(part->p_flags & flag)) continue;
    if (!range.length) range.start = object->dlpi_addr + part->p_vaddr;
    range.length = object->dlpi_addr + part->p_vaddr + part->p_memsz - range.start;
  }
  return range;
}

static struct address addresses[MAX_NATIVE_DEPTH];

static int locate_frames(struct dl_phdr_info *object, size_t size UNUSED, void *stack) {
  const struct native_stack *wanted = stack;
  struct range code = segments_of(object, PF_X);
  if (code.start <= (uintptr_t)locate_frames && (uintptr_t)locate_frames < code.start + code.length) return 0;
  for (uint32_t at = 0, logged = 0; at < wanted->depth; at++) {
    uintptr_t address = wanted->frames[at] & ADDRESS_MASK;
    if (address - code.start >= code.length) continue;
    logged = logged ? logged : log_object(object);
    // The call itself lies just before the address that it returns to.
    addresses[at] = (struct address){logged, (uint32_t)(address - 1 - object->dlpi_addr)};
  }
  return 0;
}

// ---- Unwinding ----

struct unwinding {
  const uint64_t *slot;
  uint32_t max_depth;
};

// On x86-64 a return address is the last word before the caller's frame. On Arm it lies further down.
static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
  enum { MAX_WORDS = (1 << (64 - ADDRESS_BITS)) - 1 };
  struct unwinding *unwinding = argument;
  const uint64_t *slot = (const uint64_t *)_Unwind_GetCFA(context) - 1;
  uint64_t address = _Unwind_GetIP(context) & ADDRESS_MASK;
  if (slot <= unwinding->slot && !next_known->depth) return _URC_NO_REASON;
  // As from a signal's stack to the thread's own.
  if (slot <= unwinding->slot || slot - unwinding->slot > MAX_WORDS) return _URC_END_OF_STACK;
  while (slot > unwinding->slot && (*slot & ADDRESS_MASK) != address) slot--;
  if (slot == unwinding->slot || !address) return _URC_END_OF_STACK;
  next_known->frames[next_known->depth++] = (uint64_t)(slot - unwinding->slot) << ADDRESS_BITS | address;
  unwinding->slot = slot;
  return next_known->depth < unwinding->max_depth ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// The bucket of the stack that has this word at this offset, or the empty one where it belongs.
static inline uint32_t *bucket_in(uint32_t *buckets, size_t offset, uint64_t word) {
  for (uint64_t at = word;; at++) {
    uint32_t *bucket = &buckets[at % KNOWN_BUCKETS], known = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);
    if (!known || *(const uint64_t *)(known_stacks + known + offset) == word) return bucket;
  }
}

// Under `unwinding_lock`.
static struct native_stack *unwind(const uint64_t *frame, uint64_t key, uint32_t max_depth) {
  struct native_stack *stack = next_known;
  uint32_t *by_key = bucket_in(known_by_key, offsetof(struct native_stack, key), key);
  if (*by_key) return NULL;
  *stack = (struct native_stack){.key = key};
  _Unwind_Backtrace(add_frame, &(struct unwinding){frame, max_depth});
  for (uint32_t at = 0; at < stack->depth; at++) stack->hash = combine(stack->hash, stack->frames[at] & ADDRESS_MASK);

  uint32_t *by_hash = bucket_in(known_by_hash, offsetof(struct native_stack, hash), stack->hash);
  if (*by_hash) {
    const struct native_stack *same = (const struct native_stack *)(known_stacks + *by_hash);
    stack->logged = same->logged, stack->site = LOAD(same->site);
  } else {
    *by_hash = (uint32_t)((char *)stack - known_stacks);
    memset(addresses, 0, sizeof addresses);
    dl_iterate_phdr(locate_frames, stack);
    if (stack->depth) stack->logged = append_to_log(addresses, stack->depth * sizeof *addresses, stack->depth, 0);
  }
  known_count++, next_known = (struct native_stack *)&stack->frames[stack->depth];
  __atomic_store_n(by_key, (uint32_t)((char *)stack - known_stacks), __ATOMIC_RELEASE);
  return stack;
}

// A stack that allocates only once, as most do at start-up, is not worth unwinding unless it `matters`.
__attribute__((noinline)) static struct native_stack *learn_stack(const uint64_t *frame, uint64_t key, int matters,
                                                                  uint32_t max_depth) {
  static uint16_t sightings[SIGHTINGS];
  uint16_t mark = (uint16_t)(key >> 48);
  if (!matters && __atomic_exchange_n(&sightings[key % SIGHTINGS], mark, __ATOMIC_RELAXED) != mark) return NULL;
  if (!try_lock(&unwinding_lock)) return NULL;
  struct native_stack *stack = NULL;
  int errors = errno, was_paused = tl_pause(1);
  double allowed = FREE_SECONDS_TO_UNWIND + MAX_SHARE_TO_UNWIND * (seconds_on(CLOCK_MONOTONIC) - unwinding_since);
  int has_room = known_count < MAX_KNOWN && (char *)&next_known->frames[max_depth] < known_stacks + KNOWN_BYTES;
  if (has_room && LOAD(stack_log->used) < LOAD(max_log_bytes) && seconds_unwinding < allowed * (1 + matters)) {
    seconds_unwinding -= seconds_on(CLOCK_THREAD_CPUTIME_ID);
    stack = unwind(frame, key, max_depth);
    seconds_unwinding += seconds_on(CLOCK_THREAD_CPUTIME_ID);
  }
  errno = errors, tl_pause(was_paused);
  unlock(&unwinding_lock);
  return stack;
}

// The stack above `frame`, or null if it is new and cannot be unwound now.
static inline struct native_stack *stack_above(const uint64_t *frame, int matters, uint32_t max_depth) {
  // A thread's own variables lie at the start of its stack, so all threads share their keys. And a stack that is tried
  // has been seen at this very depth, so none of its slots lies beyond that start.
  for (uint64_t key = combine(0, (uintptr_t)&is_paused - (uintptr_t)frame);;) {
    uint32_t known = LOAD(*bucket_in(known_by_key, offsetof(struct native_stack, key), key));
    struct native_stack *stack = (struct native_stack *)(known_stacks + known);
    if (__builtin_expect(!known || stack->key != key, 0)) return learn_stack(frame, key, matters, max_depth);
    const uint64_t *slot = frame, *expected = stack->frames, *end = expected + stack->depth;
    while (expected < end && !((*(slot += *expected >> ADDRESS_BITS) ^ *expected) << (64 - ADDRESS_BITS))) expected++;
    if (expected == end) return stack;
    key = combine(combine(key, (uint64_t)(end - expected)), *slot & ADDRESS_MASK);
  }
}

// Unwinding takes the loader's lock, and a child is left with that locked if another thread had it at the fork. So such
// a child makes do with the stacks that are known: it keeps `unwinding_lock`, which nothing ever waits for.
static int had_threads_at_fork;

static void before_fork(void) {
  char status[STATUS_BYTES];
  int errors = errno;
  read_status(status);
  had_threads_at_fork |= status_field(status, "\nThreads:") != 1;
  errno = errors;
}

static void in_child(void) { unwinding_lock |= had_threads_at_fork; }

// False where no stacks are wanted.
static int open_stack_log(void) {
  const char *path = getenv("TORCHLEAK_STACK_LOG");
  if (known_stacks || !path) return known_stacks != NULL;
  if (!(stack_log = map_shared(path, STACK_LOG_BYTES, 0)) || !(known_stacks = map_private(KNOWN_BYTES))) return 0;
  next_known = (struct native_stack *)known_stacks + 1;
  unwinding_since = seconds_on(CLOCK_MONOTONIC);
  pthread_atfork(before_fork, NULL, in_child);
  return 1;
}
