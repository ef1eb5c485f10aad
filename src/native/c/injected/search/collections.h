// What the search knows of particular holders: those with a largest size, large blocks that are still being written
// to, and those with a well-known cure.

// ---- Collections with a largest size ----

// Where each keeps its largest size. `agent/holders.py` measures that, and 0 is for one that it could not find.
static ssize_t maxlen_offset, maxsize_offset;

void tl_know_capacities(ssize_t of_deque, ssize_t of_cache) { maxlen_offset = of_deque, maxsize_offset = of_cache; }

static int is_deque(struct node node) {
  return node.kind == OBJECT && maxlen_offset && object_type((PyObject *)node.address).is_deque;
}

static int is_cache(struct node node) {
  return node.kind == OBJECT && maxsize_offset &&
         derives_from(type_of((PyObject *)node.address), "functools._lru_cache_wrapper");
}

// A deque keeps its items in a chain of blocks: a link to the left, 64 items, and a link to the right.
enum { DEQUE_RIGHT_LINK = 65 * 8 };

static void follow_deque(PyObject *deque, uint32_t node) {
  if (!is_deque(nodes[node])) return;
  uintptr_t block = word_at((uintptr_t)deque, OBJECT_HEAD_BYTES + 8),
            last = word_at((uintptr_t)deque, OBJECT_HEAD_BYTES + 16);
  for (; block != last && follow(&block, 1, node, OWN_OBJECT, (struct unread){0});)
    block = word_at(block, DEQUE_RIGHT_LINK);
}

struct bound {
  ssize_t length, capacity;
};

// An `lru_cache` refers to two dicts: its own attributes, and its entries.
static int find_entries(PyObject *part, void *entries) {
  if (part && type_of(part) == &PyDict_Type && !value_named(part, "__wrapped__")) *(PyObject **)entries = part;
  return 0;
}

static PyObject *entries_of(PyObject *cache) {
  PyObject *entries = NULL;
  // Its entries come after the keys and results that it lists, so the last dict is the one.
  for_each_part(cache, find_entries, &entries);
  return entries;
}

// Its capacity is 0 unless it has one that it has not reached.
static struct bound bound_of(struct node node) {
  PyObject *object = (PyObject *)node.address;
  struct bound bound = {0};
  if (is_deque(node))
    bound = (struct bound){(ssize_t)word_at(node.address, OBJECT_HEAD_BYTES),
                           (ssize_t)word_at(node.address, maxlen_offset)};
  if (is_cache(node) && entries_of(object))
    bound = (struct bound){PyDict_Size(entries_of(object)), (ssize_t)word_at(node.address, maxsize_offset)};
  return 0 < bound.length && bound.length < bound.capacity ? bound : (struct bound){0};
}

// ---- Preallocated blocks ----

enum { MIN_PREALLOCATED_BYTES = 4 << 20, MAX_PREALLOCATED = 32 };

// Largest first.
static struct large_block {
  uintptr_t address;
  size_t bytes, touched;
  uint32_t node;
} large_blocks[MAX_PREALLOCATED + 1];
static int large_block_count;

// A fork has the pages of anonymous memory that its parent had.
static size_t touched_bytes(uintptr_t address, size_t bytes) {
  static unsigned char is_present[1 << 14];
  size_t page = (size_t)getpagesize(), touched = 0;
  for (uintptr_t at = address / page * page, end = address + bytes; at < end; at += sizeof is_present * page) {
    size_t length = end - at < sizeof is_present * page ? end - at : sizeof is_present * page;
    if (mincore((void *)at, length, is_present) != 0) return bytes;
    for (size_t index = 0; index * page < length; index++) touched += (is_present[index] & 1u) * page;
  }
  return touched;
}

static void note_large_block(uint32_t node, uintptr_t address, size_t bytes) {
  size_t touched = bytes < MIN_PREALLOCATED_BYTES ? bytes : touched_bytes(address, bytes);
  if (touched >= bytes) return;
  int place = large_block_count;
  for (; place > 0 && large_blocks[place - 1].bytes < bytes; place--) large_blocks[place] = large_blocks[place - 1];
  large_blocks[place] = (struct large_block){address, bytes, touched, node};
  large_block_count += large_block_count < MAX_PREALLOCATED;
}

// ---- Patterns ----

// An entry's key is the tuple of its arguments. For a method, the first is an object whose class has this cache.
static int caches_a_method(PyObject *cache) {
  PyObject *entries = entries_of(cache), *key, *value, *name;
  ssize_t at = 0;
  if (!entries || !PyDict_Next(entries, &at, &key, &value)) return 0;
  PyObject *first = type_of(key) == &PyTuple_Type && PyTuple_Size(key) ? PyTuple_GetItem(key, 0) : key;
  for (const PyObject *type = type_of(first); type; type = fields_of(type)->base)
    for (at = 0; fields_of(type)->dict && PyDict_Next(fields_of(type)->dict, &at, &name, &value);)
      if (value == cache) return 1;
  return 0;
}

// `Pattern` in Rust, for an object on the way to a holder. Null for most.
static const char *pattern_of(struct node node) {
  PyObject *object = (PyObject *)node.address;
  if (node.kind != OBJECT) return NULL;
  if (is_cache(node)) return caches_a_method(object) ? "method_cache" : "function_cache";
  return derives_from(type_of(object), "Metric") && derives_from(type_of(object), "Module") ? "metric" : NULL;
}

static int is_traceback(struct node node) {
  return node.kind == OBJECT && type_of((PyObject *)node.address) == &PyTraceBack_Type;
}
