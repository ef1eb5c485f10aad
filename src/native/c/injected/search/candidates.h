// Finds the collections in the tree that keep a real share of the growth, and describes each as a `HolderCandidate`.

enum { MAX_CANDIDATES = 32, MAX_PATH_STEPS = 32, REPORT_BYTES = 1 << 20 };
static const char *const LAYER_NAMES[TL_LAYERS] = {"tensor", "heap", "device_tensor"};

static char report[REPORT_BYTES];
static size_t report_length;

// No floating-point formats, which would follow the program's locale.
__attribute__((format(printf, 1, 2))) static void emit(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report_length += (size_t)vsnprintf(report + report_length, REPORT_BYTES - report_length, format, arguments);
  va_end(arguments);
  if (report_length >= REPORT_BYTES) _exit(1);
}

// Ends a list or an object, each of whose items was followed by a comma.
static void emit_end(const char *end) {
  report_length -= report[report_length - 1] == ',';
  emit("%s", end);
}

// The nodes before the first are those of variables. From the second on they are no holders.
static uint32_t variables_end, holders_end;
static int names_by_class, candidate_count;

// `agent/tensors.py` measures it. Two offsets in a `TensorImpl`, and two in its storage.
static struct tensor_layout {
  int64_t vtable, elements, storage, data, bytes;
} tensor_layout;

// For each node. The search stops early enough to leave room for these.
static struct branch {
  // With all that lies below it.
  int64_t bytes;
  // Among those that keep enough to be a holder. 0 for none.
  uint32_t first_child, next_sibling;
} *branches;
static uint8_t *is_below;

// The bytes of each growing site in the nodes of this range, or in those of them that are `wanted`.
static void emit_bytes(const char *key, uint32_t from, uint32_t to, const uint8_t *wanted, int64_t sums[MAX_GROWING]) {
  memset(sums, 0, (size_t)growing_count * sizeof *sums);
  for (const struct weight *weight = weights; weight < weights + weight_count; weight++)
    if (weight->node >= from && weight->node < to && (!wanted || wanted[weight->node]))
      sums[weight->place] += weight->bytes;
  emit("\"%s\":[", key);
  for (int at = 0; at < growing_count; at++) emit("%" PRId64 ",", sums[at]);
  emit_end("],");
}

// A container's table is allocated anew by the line that makes it grow. 0 if that is not known.
static int32_t storing_line(PyObject *object, uint32_t main_site) {
  int32_t made = site_names[block_of_object(object).site].line;
  for (ssize_t offset = OBJECT_HEAD_BYTES; has_object_headers && offset + 8 <= fields_of(type_of(object))->basic_size;
       offset += 8) {
    uintptr_t address = word_at((uintptr_t)object, offset);
    const struct region *region = address % 16 ? NULL : region_at(address - HEADER);
    const struct object_header *table = region && !region->inode ? header_of((void *)address) : NULL;
    if (!table || is_object(address)) continue;
    struct site_name storing = site_names[table->site % TL_SITES];
    if (storing.file == site_names[main_site].file && storing.line && storing.line != made) return storing.line;
  }
  return 0;
}

// The bytes of the tensors' own elements, and those of their storage.
static int64_t extent_sums[2];

static void add_extent(uintptr_t tensor) {
  // By `ScalarType`, which follows the number of elements. Rarer types are left out.
  static const uint8_t ITEM_BYTES[] = {1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2};
  if (word_at(tensor, 0) != (uintptr_t)tensor_layout.vtable) return;
  uintptr_t storage = word_at(tensor, tensor_layout.storage);
  uint16_t type = (uint16_t)word_at(tensor, tensor_layout.elements + 8);
  // A meta tensor has no data, and nor has a subclass that wraps another.
  if (!storage || !word_at(storage, tensor_layout.data) || type >= sizeof ITEM_BYTES) return;
  extent_sums[0] += (int64_t)word_at(tensor, tensor_layout.elements) * ITEM_BYTES[type];
  extent_sums[1] += (int64_t)word_at(storage, tensor_layout.bytes);
}

static int is_most(int64_t part, int64_t whole) { return (double)part > bounds.share_to_descend * (double)whole; }

static uint32_t current_layer;
// For each growing site.
static uint8_t is_in_buffer[MAX_GROWING];

// The nodes from the root down to this one. Returns their number.
static int chain_to(uint32_t last, uint32_t chain[MAX_PATH_STEPS + 1]) {
  int length = 0;
  for (uint32_t node = last; !(node & ROOT_BIT); node = nodes[node].parent) length++;
  if (length > MAX_PATH_STEPS + 1) return chain_to(nodes[last].parent, chain);
  for (uint32_t node = last, at = (uint32_t)length; at-- > 0; node = nodes[node].parent) chain[at] = node;
  return length;
}

static struct names names;

static void emit_names(const uint32_t *chain, int length, const char *suffix) {
  names.variable = (struct text){0};
  spell_path(&names, chain, length);
  emit("\"name\":\"%s\",\"path\":\"%s%s\",", (names_by_class ? &names.by_class : &names.variable)->letters,
       names.path.letters, suffix);
}

// Whether most of what lies below this node is kept by the frames of tracebacks. `is_below` must be filled in.
static int is_in_tracebacks(uint32_t top) {
  enum { BELOW_TRACEBACK = 2 };
  int64_t bytes = 0;
  for (uint32_t node = top + 1; node < holders_end; node++) {
    if (!is_below[node]) continue;
    int is_within = is_below[nodes[node].parent] == BELOW_TRACEBACK;
    if (!is_within && is_traceback(nodes[node])) bytes += branches[node].bytes, is_within = 1;
    if (is_within) is_below[node] = BELOW_TRACEBACK;
  }
  return is_most(bytes, branches[top].bytes);
}

static void describe(uintptr_t top) {
  PyObject *object = nodes[top].kind == OBJECT ? (PyObject *)nodes[top].address : NULL;
  uint32_t chain[MAX_PATH_STEPS + 1];
  int length = chain_to((uint32_t)top, chain), is_tensor = !object || object_type(object).is_tensor;

  extent_sums[0] = extent_sums[1] = 0;
  for (uint32_t node = (uint32_t)top; node < node_count; node++) {
    uint32_t parent = nodes[node].parent;
    is_below[node] = node == top || (parent >= top && !(parent & ROOT_BIT) && is_below[parent]);
    if (is_below[node] && nodes[node].kind != OBJECT && !nodes[node].is_history && tensor_layout.vtable)
      guarded(add_extent, nodes[node].address);
  }
  int64_t kept[MAX_GROWING], history = 0;
  int main = -1;
  emit("{");
  emit_bytes("kept", (uint32_t)top, node_count, is_below, kept);
  for (int at = 0; at < growing_count; at++)
    if (growing[at].layer == current_layer && (main < 0 || kept[at] > kept[main])) main = at;
  for (const struct weight *weight = weights; weight < weights + weight_count; weight++)
    if (weight->is_history && weight->node >= top && is_below[weight->node] &&
        growing[weight->place].layer == current_layer)
      history += weight->bytes;
  int has_items =
      object && (PyMapping_Check(object) || PySequence_Check(object)) && !derives_from(type_of(object), "Module");
  const char *suffix = nodes[top].is_history || !is_most(history, branches[top].bytes) ? ""
                       : is_tensor                                                     ? ".grad_fn"
                       : has_items                                                     ? "[*].grad_fn"
                                                                                       : "";

  emit_names(chain, length, suffix);
  const char *pattern = is_in_tracebacks((uint32_t)top) ? "traceback" : NULL;
  for (int at = length; !pattern && at-- > 0;) pattern = pattern_of(nodes[chain[at]]);
  if (pattern) emit("\"pattern\":\"%s\",", pattern);
  struct bound bound = bound_of(nodes[top]);
  if (bound.capacity) emit("\"bound\":{\"length\":%zd,\"capacity\":%zd},", bound.length, bound.capacity);
  for (int at = 0; bound.capacity && at < growing_count; at++) is_in_buffer[at] |= 2 * kept[at] >= growing[at].bytes;
  int32_t line = object ? storing_line(object, growing[main].site) : 0;
  if (line) emit("\"line\":%d,", line);
  emit("\"layer\":\"%s\",\"main_site\":%u,\"history_bytes\":%" PRId64 ",", LAYER_NAMES[current_layer],
       growing[main].site, history);
  if (extent_sums[0])
    emit("\"visible_and_storage_bytes\":[%" PRId64 ",%" PRId64 "],", extent_sums[extent_sums[1] < extent_sums[0]],
         extent_sums[1]);
  emit("\"is_one_tensor\":%s,\"is_elsewhere\":%s,\"ids\":[", is_tensor ? "true" : "false",
       top >= variables_end ? "true" : "false");
  while (length-- > 0) emit("%" PRIuPTR ",", nodes[chain[length]].address);
  emit_end("]},");
}

static PyObject *type_of_node(uint32_t node) {
  return nodes[node].kind == OBJECT ? type_of((PyObject *)nodes[node].address) : NULL;
}

static int is_collection;

// One that is named whole, however few its items.
static void check_for_collection(uintptr_t node) {
  struct bound bound = bound_of(nodes[node]);
  is_collection = bound.length > 1 || is_cache(nodes[node]);
}

// Goes down to the collections whose items hold the growth.
static void descend(uint32_t node, int depth) {
  int64_t in_parts = 0;
  int parts = 0;
  for (uint32_t part = branches[node].first_child; part; part = branches[part].next_sibling)
    parts++, in_parts += branches[part].bytes;
  PyObject *type = type_of_node(node);
  // The links of a chain are items, and not owners.
  int is_chain = parts == 1 && type == type_of_node(branches[node].first_child) && type != &PyDict_Type;
  int is_few = parts == 1 || (parts <= bounds.max_branches && type != &PyList_Type && type != &PyTuple_Type);
  is_collection = 0;
  guarded(check_for_collection, node);
  if (is_most(in_parts, branches[node].bytes) && is_few && !is_chain && !is_collection && depth < MAX_PATH_STEPS) {
    for (uint32_t part = branches[node].first_child; part; part = branches[part].next_sibling) descend(part, depth + 1);
    return;
  }
  // All of a library is no answer: those are the objects that the same line set up once.
  if (contains(&namespaces, nodes[node].address) || candidate_count++ >= MAX_CANDIDATES) return;
  size_t before = report_length;
  if (!guarded(describe, node)) report_length = before;
}

static void describe_preallocated(uintptr_t place) {
  uint32_t chain[MAX_PATH_STEPS + 1];
  struct large_block block = large_blocks[place];
  emit("{");
  emit_names(chain, chain_to(block.node, chain), "");
  emit("\"address\":%" PRIuPTR ",\"bytes\":%zu,\"touched_bytes\":%zu},", block.address, block.bytes, block.touched);
}

static void emit_preallocated(void) {
  emit("\"preallocated\":[");
  for (uintptr_t place = 0; place < (uintptr_t)large_block_count; place++) {
    size_t before = report_length;
    if (large_blocks[place].node < holders_end && !guarded(describe_preallocated, place)) report_length = before;
  }
  emit_end("],");
}

static void emit_candidates(const char *key, int skips_buffers) {
  size_t bytes = (node_count + (size_t)1) * (sizeof *branches + 1);
  if (!(branches = map_private(bytes))) _exit(1);
  is_below = (uint8_t *)(branches + node_count);
  emit("\"%s\":[", key);
  for (current_layer = 0; current_layer < TL_LAYERS; current_layer++) {
    if (!grown[current_layer]) continue;
    madvise(branches, bytes, MADV_DONTNEED);
    for (const struct weight *weight = weights; weight < weights + weight_count; weight++)
      if (growing[weight->place].layer == current_layer && weight->bytes &&
          !(skips_buffers && is_in_buffer[weight->place]))
        branches[weight->node].bytes += weight->bytes;
    for (uint32_t node = holders_end; node-- > 0;) {
      if (!branches[node].bytes || nodes[node].parent & ROOT_BIT) continue;
      struct branch *parent = &branches[nodes[node].parent];
      parent->bytes += branches[node].bytes;
      if (branches[node].bytes >= min_bytes[current_layer])
        branches[node].next_sibling = parent->first_child, parent->first_child = node;
    }
    candidate_count = 0;
    for (uint32_t node = 0; node < holders_end; node++)
      if (nodes[node].parent & ROOT_BIT && branches[node].bytes >= min_bytes[current_layer]) descend(node, 0);
  }
  emit_end("],");
  munmap(branches, bytes);
}
