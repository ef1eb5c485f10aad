// Records whole stacks, through libraries too, for the few sites that grow.
//
// Such a site's blocks are tagged with a stack site in its place, and count for both. So the stack that keeps its
// blocks can be told from those that only make temporary ones. A stack holds bare addresses, since malloc may be called
// without the GIL. They are read in the fork of a search, where a code object that has been freed can do no harm.

enum { MAX_STACK_DEPTH = 24, PYTHON_STACK_SITES = STACK_SITES - NATIVE_STACK_SITES, STACK_BUCKETS = 2 * STACK_SITES };

static struct stack {
  uint64_t hash;
  int depth;
  struct stack_frame {
    uintptr_t code, offset;
  } frames[MAX_STACK_DEPTH];
} stacks[PYTHON_STACK_SITES];
static uint16_t stack_buckets[STACK_BUCKETS];
static int stack_count;

static uint32_t known_stack(uint64_t hash, uint16_t **bucket) {
  for (uint64_t at = hash;; at++) {
    uint16_t site = __atomic_load_n(*bucket = &stack_buckets[at % STACK_BUCKETS], __ATOMIC_ACQUIRE);
    if (!site || stacks[site - FIRST_STACK_SITE].hash == hash) return site;
  }
}

// It is `site` itself once the table is full.
__attribute__((noinline)) static uint32_t stack_site(uint32_t site, uintptr_t frame) {
  struct stack stack;
  STORE(stacks_allowed, LOAD(stacks_allowed) - 1);
  for (stack.hash = site, stack.depth = 0; frame && stack.depth < MAX_STACK_DEPTH;
       frame = word_at(frame, layout.previous)) {
    struct stack_frame call = stack.frames[stack.depth++] =
        (struct stack_frame){code_of(frame), offset_in(code_of(frame), frame)};
    stack.hash = combine(stack.hash, call.code ^ call.offset << 44);
  }
  uint16_t *bucket;
  uint32_t found = known_stack(stack.hash, &bucket);
  if (found || LOAD(stack_count) == PYTHON_STACK_SITES) return found ? found : site;
  lock(&sites_lock);
  if (!(found = known_stack(stack.hash, &bucket)) && stack_count < PYTHON_STACK_SITES) {
    found = FIRST_STACK_SITE + (uint32_t)stack_count;
    stacks[stack_count] = stack, site_names[found] = site_names[site];
    STACK_SITE(found).line_site = STACK_SITE(found).parent = site;
    STORE(stack_count, stack_count + 1);
    __atomic_store_n(bucket, (uint16_t)found, __ATOMIC_RELEASE);
  }
  unlock(&sites_lock);
  return found ? found : site;
}
