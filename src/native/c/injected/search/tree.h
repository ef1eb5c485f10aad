// The tree of the shortest ways from the roots to each object, and the bytes of the growing sites at each.
//
// Python's objects list their parts for the garbage collector, and that list is followed first. What they own in C
// and C++, such as a tensor's storage or its graph, is found as a leak checker finds it: a word that holds the address
// of a block is taken for a pointer. That needs no knowledge of libtorch's layout, and works for any extension.

// What one site gained in one layer.
struct growth {
  uint32_t site, layer;
  int64_t bytes;
  double rate;
};

enum { MAX_GROWING = 1024 };
static struct growth growing[MAX_GROWING];
static int growing_count;
static struct bounds bounds;
// For each site and layer, its place in `growing`, from 1.
static uint16_t place_of[TL_SITES][TL_LAYERS];
static int64_t grown[TL_LAYERS];
// A holder keeps at least this much.
static double min_bytes[TL_LAYERS];

// NATIVE is a C++ object that a Python object points to, and GRADIENT is a tensor's `.grad`.
enum node_kind { OBJECT, NATIVE, GRADIENT };
#define ROOT_BIT (1u << 31)

// A node's parent comes before it.
struct node {
  uintptr_t address;
  // Or, with ROOT_BIT, its place among the roots.
  uint32_t parent;
  uint8_t kind, is_history;
};

struct weight {
  uint32_t node;
  // `is_history` is for autograd's graph, and for what that has saved.
  uint16_t place, is_history;
  int64_t bytes;
};

// A block whose words are still to be read.
struct unread {
  uintptr_t start;
  size_t bytes;
  enum cpp_class class;
  int is_history;
};

static struct table node_table, weight_table, unread_table, key_table;
#define nodes ITEMS(node_table, struct node)
#define node_count ((uint32_t)COUNT(node_table, struct node))
#define weights ITEMS(weight_table, struct weight)
#define weight_count COUNT(weight_table, struct weight)

static struct address_set seen;
static int stays_near, follows_pointers, has_object_headers;
static int is_near(PyObject *object);
static uintptr_t block_around(uintptr_t address);
static void note_large_block(uint32_t node, uintptr_t address, size_t bytes),
    follow_deque(PyObject *object, uint32_t node);

static uint32_t add_node(struct node node) {
  // Filled in before it counts, since a limit may end the search at any instruction.
  if (!node_table.start) extend(&node_table, 0);
  if (table_bytes + 2 * (int64_t)sizeof node > job.max_bytes) stop_at("memory");
  nodes[node_count] = node;
  APPEND(node_table, struct node);
  return node_count - 1;
}

static void weigh(uint32_t node, uint32_t site, uint32_t layer, size_t bytes, int is_history) {
  struct weight weight = {node, place_of[site % TL_SITES][layer], (uint16_t)is_history, (int64_t)bytes};
  if (!weight.place--) return;
  for (size_t at = weight_count; at > 0 && weight_count - at < 4 && weights[at - 1].node == node; at--)
    if (weights[at - 1].place == weight.place && weights[at - 1].is_history == is_history)
      return (void)(weights[at - 1].bytes += weight.bytes);
  *APPEND(weight_table, struct weight) = weight;
}

// ---- Python's objects ----

static int derives_from(const PyObject *type, const char *name) {
  for (; type; type = fields_of(type)->base)
    if (strcmp(fields_of(type)->name, name) == 0) return 1;
  return 0;
}

struct object_type {
  const PyObject *type;
  // A leaf, such as a number or a string, points to nothing. A weak reference owns nothing.
  uint8_t is_leaf, is_weak, is_extension, is_tensor, is_deque;
};

static struct object_type object_type(const PyObject *object) {
  static struct object_type known[1024];
  PyObject *type = type_of(object);
  struct object_type found = {.type = type}, *cached = &known[mix((uintptr_t)type) % 1024];
  if (cached->type == type) return *cached;
  const struct region *interpreter = region_at((uintptr_t)PyDict_Next);
  for (const PyObject *base = type; base; base = fields_of(base)->base) {
    const struct region *code = region_at((uintptr_t)fields_of(base)->dealloc);
    found.is_extension |= code && interpreter && code->inode != interpreter->inode;
  }
  int is_small = fields_of(type)->basic_size <= OBJECT_HEAD_BYTES + 8 && !found.is_extension;
  found.is_leaf = !has_flag(object, HAS_GC) && (is_small || has_flag(object, IS_LONG | IS_BYTES | IS_UNICODE));
  found.is_weak = PyType_IsSubtype(type, &_PyWeakref_RefType) || type == &_PyWeakref_ProxyType ||
                  type == &_PyWeakref_CallableProxyType;
  found.is_tensor = derives_from(type, "torch._C.TensorBase") || derives_from(type, "torch._C._TensorBase");
  found.is_deque = derives_from(type, "collections.deque");
  return *cached = found;
}

// Its site is TL_UNCOUNTED if it has none. Under PYTHONMALLOC=malloc, objects come from malloc.
static struct block block_of_object(PyObject *object) {
  if (has_object_headers) {
    const struct object_header *header = header_of_object((char *)object);
    return header ? (struct block){NULL, header->size, header->site, TL_HEAP} : (struct block){0};
  }
  const struct region *region = region_at((uintptr_t)object);
  struct block block = {0};
  for (uintptr_t skipped = 0; region && !block.trailer && skipped <= 48; skipped += 16)
    block = block_at((uintptr_t)object - skipped, region);
  return block.trailer ? block : (struct block){0};
}

static void add_object(PyObject *object, uint32_t parent, int is_history) {
  if (!object || contains(&seen, (uintptr_t)object) || (stays_near && !is_near(object))) return;
  struct block block = grown[TL_HEAP] ? block_of_object(object) : (struct block){0};
  int is_leaf = object_type(object).is_leaf;
  if (is_leaf && !place_of[block.site % TL_SITES][TL_HEAP]) return;
  insert(&seen, (uintptr_t)object);
  // Most objects are leaves, and only a large one could be named.
  int is_part = is_leaf && block.size < min_bytes[TL_HEAP] && !(parent & ROOT_BIT);
  uint32_t node = is_part ? parent : add_node((struct node){(uintptr_t)object, parent, OBJECT, (uint8_t)is_history});
  weigh(node, block.site, TL_HEAP, block.size, is_history);
}

static int add_part(PyObject *part, void *owner) {
  add_object(part, (uint32_t)(uintptr_t)owner, nodes[(uintptr_t)owner].is_history);
  return 0;
}

static int add_unless_tensor(PyObject *part, void *owner) {
  return part && object_type(part).is_tensor ? 0 : add_part(part, owner);
}

static void for_each_part(PyObject *object, visitor visit, void *argument) {
  const struct python_type *type = fields_of(type_of(object));
  if (type->flags & HAS_GC && type->traverse && (!type->is_gc || type->is_gc(object)))
    type->traverse(object, visit, argument);
}

// ---- Pointers ----

// Where a word was read: in an object of Python's own, in an extension's object, or in a block from malloc.
enum source { OWN_OBJECT, EXTENSION_OBJECT, NATIVE_BLOCK };

// Whether this is the control block of a `std::weak_ptr` whose object has been freed.
static int is_expired(uintptr_t address) {
  const struct region *region = address % 16 ? NULL : region_at(address);
  return region && !region->inode && cpp_type_at(address).is_control_block && *(const int32_t *)(address + 8) == 0;
}

// Whether a tensor has a history, which another may have been credited with.
static int leads_to_graph(struct unread meta) {
  for (size_t offset = 0; offset + 8 <= meta.bytes; offset += 8) {
    uintptr_t address = word_at(meta.start, (ssize_t)offset);
    if (address % 16 == 0 && region_at(address) && cpp_type_at(address).class == GRAPH_CLASS) return 1;
  }
  return 0;
}

// False if the first of these words points to no block.
static int follow(const uintptr_t *words, size_t count, uint32_t node, enum source source, struct unread within) {
  uintptr_t address = words[0];
  if (address % 16 || address < 4096) return 0;
  const struct tracked *tracked = has_tracked ? *link_to((void *)address) : NULL;
  if (tracked && insert(&seen, address)) {
    weigh(node, tracked->site, tracked->layer, (size_t)tracked->bytes, within.is_history);
    if (tracked->layer == TL_TENSOR) note_large_block(node, address, (size_t)tracked->bytes);
  }
  if (tracked || contains(&seen, address)) return 1;
  const struct region *region = region_at(address);
  if (!region || region->inode || address - region->start < 16) return 0;

  const struct object_header *header = NULL;
  for (uintptr_t skipped = 0;
       has_object_headers && !header && skipped <= 32 && address - region->start >= skipped + HEADER; skipped += 16)
    header = header_of((char *)address - skipped);
  if (header && is_object(address)) {
    // Python's own objects have listed the containers that they own. Any other pointer to one is borrowed.
    if (source != OWN_OBJECT || !has_flag((PyObject *)address, HAS_GC))
      add_object((PyObject *)address, node, within.is_history);
  } else if (header == (const struct object_header *)address - 1 && source != NATIVE_BLOCK && insert(&seen, address)) {
    weigh(node, header->site, TL_HEAP, header->size, within.is_history);
  }
  if (header) return 1;

  struct block block = block_at(address, region);
  if (!block.trailer && is_native && (address = block_around(address))) {
    if (contains(&seen, address)) return 1;
    block = block_at(address, region);
  }
  if (!block.trailer) return 0;
  if (is_expired(address) || (count > 1 && is_expired(words[1]))) return 1;
  insert(&seen, address);
  note_large_block(node, address, block.size);
  int is_read = source != OWN_OBJECT && block.layer == TL_HEAP && block.size >= sizeof address;
  struct unread unread = {address, block.size, is_read ? cpp_type_at(address).class : NO_CLASS, within.is_history};
  unread.is_history |= unread.class == GRAPH_CLASS;
  // A `std::vector` is three pointers: to its first item, past its last, and past its block.
  if (count > 2 && words[2] == address + block.size && words[1] - address <= block.size)
    unread.bytes = words[1] - address;

  // These wait for their turn, so that a tensor that Python can name is not taken for a part of another's graph.
  int is_gradient = unread.class == TENSOR_CLASS && within.class == AUTOGRAD_META_CLASS && !within.is_history;
  if (is_gradient || (source == EXTENSION_OBJECT && unread.class != NO_CLASS)) {
    uint32_t added =
        add_node((struct node){address, node, is_gradient ? GRADIENT : NATIVE, (uint8_t)unread.is_history});
    if (is_gradient) node = added;
  } else if (is_read) {
    *APPEND(unread_table, struct unread) = unread;
  }
  weigh(node, block.site, block.layer, block.size,
        unread.is_history || (unread.class == AUTOGRAD_META_CLASS && leads_to_graph(unread)));
  return 1;
}

// A large block was not cleared, and is mostly numbers. So it is read only for as long as it looks like a table of
// pointers.
enum { MAX_WORDS_WITHOUT_POINTER = 32 };

static void read_last_block(uintptr_t node) {
  struct unread block = *POP(unread_table, struct unread);
  const uintptr_t *words = (const uintptr_t *)block.start;
  size_t count = block.bytes / sizeof *words,
         patience = block.bytes > MAX_CLEARED_BYTES ? MAX_WORDS_WITHOUT_POINTER : count;
  for (size_t at = 0, end = patience; at < count && at < end; at++)
    if (follow(words + at, count - at, (uint32_t)node, NATIVE_BLOCK, block)) end = at + 1 + patience;
}

// ---- The walk ----

static void read_object(uintptr_t node) {
  PyObject *object = (PyObject *)nodes[node].address, *key, *value;
  struct object_type type = object_type(object);
  // The collector is not told of keys that are all strings. And a parameter is a key of its optimizer's state, but is
  // better named by its model, so it waits until no other way to it is left.
  for (ssize_t at = 0; has_flag(object, IS_DICT) && PyDict_Next(object, &at, &key, &value);
       add_part(value, (void *)node))
    if (object_type(key).is_tensor)
      *APPEND(key_table, struct node) = (struct node){.address = (uintptr_t)key, .parent = (uint32_t)node};
    else add_part(key, (void *)node);
  if (type.type != &PyDict_Type)
    for_each_part(object, has_flag(object, IS_DICT) ? add_unless_tensor : add_part, (void *)node);
  if (!follows_pointers || type.is_leaf || type.is_weak || !(type.is_extension || grown[TL_HEAP])) return;
  follow_deque(object, (uint32_t)node);
  const struct python_type *fields = fields_of(type.type);
  for (ssize_t offset = OBJECT_HEAD_BYTES; offset + 8 <= fields->basic_size; offset += 8)
    if (offset != fields->weak_list_offset)
      follow((const uintptr_t *)((char *)object + offset), (size_t)(fields->basic_size - offset) / 8, (uint32_t)node,
             type.is_extension ? EXTENSION_OBJECT : OWN_OBJECT, (struct unread){.is_history = nodes[node].is_history});
}

static void add_last_key(uintptr_t unused UNUSED) {
  struct node key = *POP(key_table, struct node);
  add_part((PyObject *)key.address, (void *)(uintptr_t)key.parent);
}

// Adds all that the nodes from this one on lead to, Python's objects first. What two of them share goes to the earlier.
static void walk_from(uint32_t first) {
  for (uint32_t object = first, native = first, owner = 0; native < node_count || key_table.used;) {
    if (object < node_count) {
      if (nodes[owner = object++].kind == OBJECT) guarded(read_object, owner);
    } else if (key_table.used) {
      guarded(add_last_key, 0);
    } else if (nodes[owner = native++].kind != OBJECT) {
      struct node node = nodes[owner];
      size_t bytes = block_at(node.address, region_at(node.address)).size;
      *APPEND(unread_table, struct unread) =
          (struct unread){node.address, bytes, cpp_type_at(node.address).class, node.is_history};
      if (node.kind == NATIVE) owner = node.parent;
    }
    while (unread_table.used) guarded(read_last_block, owner);
  }
}
