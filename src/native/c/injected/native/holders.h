// The search for holders in a native program. Its variables are the static ones and those on its threads' stacks.
//
// Like `../search/search.h` it only reads, in a fork, and reports `HolderWeights`. A candidate has an address in place
// of a name: that of a static variable, or of the call that the function with a local one is at.

enum { MAX_THREADS = 1024, MAX_DATA_SEGMENTS = 256, MAX_BYTES_BELOW_FRAMES = 64 << 10 };
// A block with so many parts is a container's storage.
enum { MIN_PARTS_OF_A_CONTAINER = 8 };
// An array is many small holders, with gaps of at most so many bytes.
enum { MAX_GAP_IN_AN_ARRAY = 256 };

// The stack of its latest allocation. Those frames that have not returned since tell whose variable lies where.
struct thread {
  const uint64_t *frame;
  const struct native_stack *stack;
};
PER_THREAD struct thread this_thread;
static struct thread *known_threads[MAX_THREADS];

// An ended thread leaves its entry, and the next one mostly gets its memory.
static void register_thread(void) {
  for (struct thread **entry = known_threads, *other = NULL; entry < known_threads + MAX_THREADS; entry++, other = NULL)
    if (__atomic_compare_exchange_n(entry, &other, &this_thread, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED) ||
        other == &this_thread)
      return;
}

// ---- Pointers into a block, such as a Rust HashMap has. Only each site's latest block is known that way. ----

static struct table latest_table;

static void add_latest_block(uintptr_t address) {
  const struct region *region = region_at(address);
  struct block block = region ? block_at(address, region) : (struct block){0};
  if (!block.trailer || block.layer != TL_HEAP) return;
  struct range *place = APPEND(latest_table, struct range);
  for (; place > ITEMS(latest_table, struct range) && place[-1].start > address; place--) place[0] = place[-1];
  *place = (struct range){address, block.size};
}

static uintptr_t block_around(uintptr_t address) {
  const struct range *all = ITEMS(latest_table, struct range);
  size_t low = 0;
  for (size_t high = COUNT(latest_table, struct range), middle; low < high;)
    if (all[middle = (low + high) / 2].start <= address) low = middle + 1;
    else high = middle;
  return low && address - all[low - 1].start < all[low - 1].length ? all[low - 1].start : 0;
}

// ---- Candidates ----

struct variables {
  struct range range;
  // Of the first word, or of the call that their function is at. The object is 0 if neither is known.
  struct address address;
  enum { STATIC, LOCAL, THREAD_LOCAL } kind;
};

// The executable's is the first.
static struct segment {
  struct variables statics;
  // Its start is relative to the thread's `this_thread`.
  struct range thread_locals;
  // What such a library keeps for itself is a cache or a loss, and no variable of the program's.
  int is_of_torch;
} data_segments[MAX_DATA_SEGMENTS];
static int data_segment_count;
// The block with most parts that the variable leads to.
static struct {
  size_t parts;
  uintptr_t address;
} container;

static void emit_holder(const struct variables *variables, struct range words, size_t first, size_t end) {
  static int64_t kept[MAX_GROWING];
  int64_t bytes[TL_LAYERS] = {0}, history[TL_LAYERS] = {0};
  for (const struct weight *weight = weights + first; weight < weights + end; weight++) {
    bytes[growing[weight->place].layer] += weight->bytes;
    history[growing[weight->place].layer] += weight->is_history ? weight->bytes : 0;
  }
  for (uint32_t layer = 0; layer < TL_LAYERS; layer++) {
    if ((double)bytes[layer] < min_bytes[layer] || candidate_count++ >= MAX_CANDIDATES) continue;
    memset(kept, 0, sizeof kept);
    for (size_t at = first; at < end; at++) kept[weights[at].place] += weights[at].bytes;
    int most = -1;
    emit("{\"name\":\"\",\"path\":\"\",\"is_one_tensor\":false,\"is_elsewhere\":false,\"ids\":[],\"kept\":[");
    for (int at = 0; at < growing_count; at++) {
      emit("%" PRId64 ",", kept[at]);
      if (growing[at].layer == layer && (most < 0 || kept[at] > kept[most])) most = at;
    }
    emit_end("],");
    emit("\"layer\":\"%s\",\"main_site\":%u,\"history_bytes\":%" PRId64 ",", LAYER_NAMES[layer], growing[most].site,
         history[layer]);
    uint32_t site = container.parts >= MIN_PARTS_OF_A_CONTAINER ? inspect((void *)container.address).site : 0;
    uintptr_t offset = variables->address.offset + (variables->kind != STATIC ? 0 : words.start - variables->range.start);
    emit("\"variable\":{\"object\":%u,\"offset\":%u,\"span\":%u,", variables->address.object, (uint32_t)offset, (uint32_t)words.length);
    emit("\"is_thread_local\":%s,", variables->kind == THREAD_LOCAL ? "true" : "false");
    emit("\"is_local\":%s,\"storage\":%" PRId64 "}},", variables->kind == LOCAL ? "true" : "false", -site_names[site].file);
  }
}

static void follow_variable(uintptr_t word) {
  follow((const uintptr_t *)word, 1, add_node((struct node){word, ROOT_BIT, NATIVE, 0}), NATIVE_BLOCK, (struct unread){0});
}

static void walk_variable(uintptr_t word) {
  uint32_t root = node_count;
  size_t weighed = weight_count;
  guarded(follow_variable, word);
  int is_growing = weight_count > weighed;
  for (container.parts = 0; unread_table.used;) {
    size_t unread = COUNT(unread_table, struct unread) - 1;
    struct unread block = ITEMS(unread_table, struct unread)[unread];
    guarded(read_last_block, root);
    size_t parts = COUNT(unread_table, struct unread) - unread;
    // A list or a tree has no large block, but its nodes grow.
    if (is_growing && block.class == NO_CLASS) parts += MIN_PARTS_OF_A_CONTAINER;
    if (parts > container.parts && !block.is_history) container.parts = parts, container.address = block.start;
    is_growing = 0;
  }
  if (node_count > root) walk_from(root + 1);
}

static int is_holder(size_t first) {
  int64_t bytes[TL_LAYERS] = {0};
  for (size_t at = first; at < weight_count; at++) bytes[growing[weights[at].place].layer] += weights[at].bytes;
  for (int layer = 0; layer < TL_LAYERS; layer++)
    if ((double)bytes[layer] >= min_bytes[layer]) return 1;
  return 0;
}

static void walk_range(struct variables variables) {
  const struct region *region = region_at(variables.range.start);
  uintptr_t first_item = 0, last_item = 0, end = variables.range.start + variables.range.length;
  size_t array = weight_count;
  for (uintptr_t word = variables.range.start; word + 8 <= end; word += 8) {
    if (!region || word >= region->end) region = region_at(word);
    if (!region || word_at(word, 0) < 4096 || word_at(word, 0) % 16 || !region_at(word_at(word, 0))) continue;
    size_t before = weight_count;
    walk_variable(word);
    if (weight_count == before) continue;
    int is_alone = is_holder(before);
    if (is_alone) emit_holder(&variables, (struct range){word, 0}, before, weight_count);
    if (is_alone || word - last_item > MAX_GAP_IN_AN_ARRAY) {
      container.parts = 0, emit_holder(&variables, (struct range){first_item, last_item - first_item}, array, before);
      array = is_alone ? weight_count : before;
    }
    if (array == before) first_item = word;
    last_item = word;
  }
  container.parts = 0, emit_holder(&variables, (struct range){first_item, last_item - first_item}, array, weight_count);
}

static struct variables locals(const void *from, const void *to, struct address call) {
  return (struct variables){{(uintptr_t)from, (uintptr_t)to - (uintptr_t)from}, call, LOCAL};
}

// The outermost function first, since an inner one mostly only borrows from it.
static void walk_frames(uintptr_t address) {
  const struct thread *thread = (const struct thread *)address;
  const struct native_stack *stack = thread->stack;
  if ((uintptr_t)((const char *)stack - known_stacks) >= KNOWN_BYTES || !stack->logged) return;
  const struct address *calls = (const struct address *)(log_entry(stack->logged) + 1);
  const uint64_t *outer = thread->frame;
  for (uint32_t at = 0; at < stack->depth; at++) outer += stack->frames[at] >> ADDRESS_BITS;
  for (uint32_t at = stack->depth - 1; at > 0 && !((*outer ^ stack->frames[at]) & ADDRESS_MASK); at--) {
    const uint64_t *inner = outer - (stack->frames[at] >> ADDRESS_BITS);
    if (calls[at - 1].object) walk_range(locals(inner + 1, outer, calls[at - 1]));
    outer = inner;
  }
}

// The frames that are not known.
static void walk_rest_of_stack(uintptr_t address) {
  uintptr_t frame = (uintptr_t)((const struct thread *)address)->frame;
  const struct region *region = region_at(frame);
  if (!region) return;
  uintptr_t from = frame - region->start > MAX_BYTES_BELOW_FRAMES ? frame - MAX_BYTES_BELOW_FRAMES : region->start;
  walk_range(locals((void *)from, (void *)(address - frame < region->end - frame ? address : region->end), (struct address){0}));
}

static void walk_segment(const struct segment *segment) {
  walk_range(segment->statics);
  for (int at = 0; at < MAX_THREADS && known_threads[at]; at++) {
    struct range range = {(uintptr_t)known_threads[at] + segment->thread_locals.start, segment->thread_locals.length};
    walk_range((struct variables){range, segment->statics.address, THREAD_LOCAL});
  }
}

static void walk_native_variables(void) {
  read_regions();
  for (int site = TL_NO_LINE; site < site_count; site++) guarded(add_latest_block, (uintptr_t)latest_blocks[site]);
  walk_segment(data_segments);
  for (int at = 0; at < MAX_THREADS && known_threads[at]; at++) guarded(walk_frames, (uintptr_t)known_threads[at]);
  for (int at = 1; at < data_segment_count; at++)
    if (!data_segments[at].is_of_torch) walk_segment(&data_segments[at]);
  if (is_explained()) return;

  // Functions that have returned leave pointers on the stack: to a library's cache, and to the latest few items of
  // anything. So the libraries take what is theirs first, and what is left must explain the growth.
  size_t named = report_length, weighed = weight_count;
  int candidates = candidate_count;
  for (int at = 1; at < data_segment_count; at++)
    if (data_segments[at].is_of_torch) candidate_count = MAX_CANDIDATES, walk_segment(&data_segments[at]);
  if (weight_count > weighed) shrink(&weight_table, (weight_count - weighed) * sizeof *weights);
  candidate_count = candidates;
  for (int at = 0; at < MAX_THREADS && known_threads[at] && !is_explained(); at++)
    guarded(walk_rest_of_stack, (uintptr_t)known_threads[at]);
  if (!is_explained()) report_length = named;
}

static int is_node;
static void inspect_latest_block(uintptr_t site) {
  uintptr_t address = (uintptr_t)latest_blocks[site];
  const struct region *region = region_at(address);
  is_node = region && block_at(address, region).site == site && cpp_type_at(address).class == GRAPH_CLASS;
}

static void emit_native_weights(void) {
  int64_t sums[MAX_GROWING];
  prepare_to_weigh();
  emit("{\"candidates\":[");
  int is_whole = within_limits(walk_native_variables);
  emit_end("],");
  if (!is_whole) emit("\"cut_short\":\"%s\",", limit_reached);
  else if (slot->capabilities & TL_HAS_OWN_ALLOCATOR && !is_explained()) emit("\"cut_short\":\"own_allocator\",");
  emit_bytes("reached", 0, UINT32_MAX, NULL, sums);
  // This needs no holder, so it is known also where none is found.
  for (int site = TL_NO_LINE; site < site_count && !is_node; site++)
    if (is_rising(&histories[site][TL_HEAP])) guarded(inspect_latest_block, (uintptr_t)site);
  emit("\"graph_grows\":%s}", is_node ? "true" : "false");
}

// Only those of a library that was there at the start lie at the same distance from ours in every thread.
static struct range thread_locals_of(const struct dl_phdr_info *object) {
  enum { MAX_DISTANCE = 1 << 20 };
  uintptr_t distance = (uintptr_t)object->dlpi_tls_data - (uintptr_t)&this_thread;
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
    if (part->p_type == PT_TLS && distance + MAX_DISTANCE < 2 * MAX_DISTANCE)
      return (struct range){distance - distance % 8, part->p_memsz + distance % 8};
  return (struct range){0};
}

static int add_data_segment(struct dl_phdr_info *object, size_t size UNUSED, void *unused UNUSED) {
  static const char *const OF_TORCH[] = {"libtorch_c", "libc10", "libmkl_", "libdnnl"};
  static const char *const SKIPPED[] = {"libcuda", "libcublas", "libcudnn", "libcufft", "libcusolver", "libcusparse",
                                        "libnvrtc", "libnccl", "libc.so", "libc-", "ld-"};
  struct range data = segments_of(object, PF_W);
  for (size_t at = 0; at < sizeof SKIPPED / sizeof *SKIPPED; at++)
    if (is_named(object, SKIPPED[at])) return 0;
  if ((uintptr_t)&known_threads - data.start < data.length || (!data.length && data_segment_count)) return 0;
  data.length += data.start % 8, data.start -= data.start % 8;
  struct address first = {log_object(object), (uint32_t)(data.start - object->dlpi_addr)};
  struct segment *segment = &data_segments[data_segment_count++];
  *segment = (struct segment){{data, first, STATIC}, thread_locals_of(object), 0};
  for (size_t at = 0; at < sizeof OF_TORCH / sizeof *OF_TORCH; at++) segment->is_of_torch |= is_named(object, OF_TORCH[at]);
  return data_segment_count == MAX_DATA_SEGMENTS;
}

// Before the fork, in which another thread may have left the loader locked. False if that has to wait.
static int find_data_segments(void) {
  if (!try_lock(&unwinding_lock)) return 0;
  data_segment_count = 0;
  dl_iterate_phdr(add_data_segment, NULL);
  unlock(&unwinding_lock);
  return 1;
}
