// What lies at an address in the fork, and the tables in which the search keeps its own data.

// ---- Tables ----

// Each is a mapping that could hold `job.max_bytes`, so none ever moves. Together they use no more than that.
struct table {
  char *start;
  size_t used;
};
static int64_t table_bytes;

// Zeroed.
static void *extend(struct table *table, size_t bytes) {
  if (!table->start) table->start = map_private((size_t)job.max_bytes);
  if (!table->start || table_bytes + (int64_t)bytes > job.max_bytes) stop_at("memory"), _exit(1);
  table_bytes += (int64_t)bytes;
  table->used += bytes;
  return table->start + table->used - bytes;
}

// Returns what was removed, which stays until the table is extended. Only a table that never shrinks is zeroed.
static void *shrink(struct table *table, size_t bytes) {
  table_bytes -= (int64_t)bytes;
  return table->start + (table->used -= bytes);
}

static void empty(struct table *table) {
  if (table->start) madvise(table->start, (size_t)job.max_bytes, MADV_DONTNEED);
  table_bytes -= (int64_t)table->used;
  table->used = 0;
}

#define APPEND(table, type) ((type *)extend(&(table), sizeof(type)))
#define POP(table, type) ((type *)shrink(&(table), sizeof(type)))
#define ITEMS(table, type) ((type *)(table).start)
#define COUNT(table, type) ((table).used / sizeof(type))

// ---- Sets of addresses: a bit for each 16 bytes, in pieces for 64 KiB that are made as they are needed ----

struct address_set {
  struct table pieces;
  uint32_t *by_4_gib[1 << 16];
};
enum { PIECE_BYTES = 512 };

static int contains(const struct address_set *set, uintptr_t address) {
  const uint32_t *pieces = set->by_4_gib[(uint16_t)(address >> 32)];
  size_t piece = pieces ? pieces[(uint16_t)(address >> 16)] : 0;
  return piece && set->pieces.start[piece * PIECE_BYTES + (uint16_t)address / 128] >> (address / 16 % 8) & 1;
}

// False if it was there.
static int insert(struct address_set *set, uintptr_t address) {
  if (contains(set, address)) return 0;
  uint32_t **pieces = &set->by_4_gib[(uint16_t)(address >> 32)];
  if (!*pieces) *pieces = extend(&set->pieces, sizeof **pieces << 16);
  uint32_t *piece = &(*pieces)[(uint16_t)(address >> 16)];
  if (!*piece) *piece = (uint32_t)(((char *)extend(&set->pieces, PIECE_BYTES) - set->pieces.start) / PIECE_BYTES);
  set->pieces.start[(size_t)*piece * PIECE_BYTES + (uint16_t)address / 128] |= (char)(1 << (address / 16 % 8));
  return 1;
}

static void clear(struct address_set *set) {
  empty(&set->pieces);
  memset(set->by_4_gib, 0, sizeof set->by_4_gib);
}

// ---- Mappings ----

// Only private ones, and no device's: to read any other could have an effect.
struct region {
  uintptr_t start, end;
  // 0 for memory that is no file's, where all blocks lie.
  uint64_t inode;
};
static struct table regions;

static void read_regions(void) {
  struct table text = {0};
  int file = open("/proc/self/maps", O_RDONLY);
  for (ssize_t length = 1; length > 0; shrink(&text, (size_t)(4096 - length)))
    if ((length = read(file, extend(&text, 4096), 4096)) < 0) length = 0;
  close(file);
  for (char *line = text.start, *end; (end = strchr(line, '\n')); line = end + 1) {
    struct region found;
    *end = 0;
    found.start = strtoul(line, &line, 16), found.end = strtoul(line + 1, &line, 16);
    // After the permissions come the offset, the device and the inode.
    if (line[1] != 'r' || line[4] != 'p' || strstr(line, " /dev/") || strstr(line, " [v")) continue;
    found.inode = strtoul(strchr(strchr(line + 6, ' ') + 1, ' '), NULL, 10);
    struct region *last = regions.used ? ITEMS(regions, struct region) + COUNT(regions, struct region) - 1 : NULL;
    if (last && last->end == found.start && last->inode == found.inode)
      last->end = found.end;
    else
      *APPEND(regions, struct region) = found;
  }
  empty(&text);
}

static const struct region *region_at(uintptr_t address) {
  const struct region *all = ITEMS(regions, struct region);
  for (size_t low = 0, high = COUNT(regions, struct region); low < high;) {
    size_t middle = (low + high) / 2;
    if (address < all[middle].start) high = middle;
    else if (address >= all[middle].end) low = middle + 1;
    else return &all[middle];
  }
  return NULL;
}

// ---- Blocks ----

static size_t asked_size;
static void ask_size(uintptr_t address) { asked_size = next.usable_size((void *)address); }

// Its trailer is null unless a block from malloc starts at this address, in this region.
static struct block block_at(uintptr_t address, const struct region *region) {
  if (address - region->start < 16) return (struct block){0};
  // Other allocators crash or abort on an address that is not theirs.
  asked_size = 0;
  if (is_glibc) {
    size_t word = word_at(address, -8);
    asked_size = (word & ~(size_t)GLIBC_FLAGS) - (word & GLIBC_IS_MAPPED ? 16 : 8);
  } else {
    guarded(ask_size, address);
  }
  return asked_size <= region->end - address ? inspect_within((void *)address, asked_size) : (struct block){0};
}

enum { MAX_METACLASSES = 4 };

// Whether this memory, which came from Python's allocator, holds an object and not a container's items.
static int is_object(uintptr_t address) {
  uintptr_t references = word_at(address, 0), type = (uintptr_t)type_of((PyObject *)address);
  if (!references || region_at(references) || type % 8 || !region_at(type)) return 0;
  uintptr_t metatype = (uintptr_t)type_of((PyObject *)type);
  if (metatype % 8 || !region_at(metatype) || !(fields_of((PyObject *)metatype)->flags & IS_TYPE)) return 0;
  // That one bit is often set by chance. But from a real class, the classes of classes soon lead to `type`.
  for (int depth = 0; depth < MAX_METACLASSES && region_at(metatype); depth++) {
    if ((PyObject *)metatype == &PyType_Type) return 1;
    metatype = (uintptr_t)type_of((PyObject *)metatype);
  }
  return 0;
}

// From the name in its C++ type information.
enum cpp_class { NO_CLASS, OTHER_CLASS, TENSOR_CLASS, AUTOGRAD_META_CLASS, GRAPH_CLASS };
struct cpp_type {
  uintptr_t vtable;
  enum cpp_class class;
  // The counts of a `std::shared_ptr`, and perhaps its object.
  int is_control_block;
};

static struct cpp_type cpp_type_at(uintptr_t address) {
  static struct cpp_type known[256];
  uintptr_t vtable = word_at(address, 0);
  struct cpp_type *type = &known[mix(vtable) % 256];
  if (type->vtable == vtable) return *type;
  const struct region *region = vtable % 8 ? NULL : region_at(vtable - 8);
  uintptr_t info = region && region->inode ? word_at(vtable, -8) : 0;
  const char *name = info % 8 == 0 && region_at(info + 8) ? (const char *)word_at(info, 8) : NULL;
  if (!region_at((uintptr_t)name)) return (struct cpp_type){0};
  int is_node =
      strstr(name, "autograd") && (strstr(name, "Backward") || strstr(name, "Node") || strstr(name, "CopySlices"));
  enum cpp_class class = is_node                          ? GRAPH_CLASS
                         : strstr(name, "TensorImpl")     ? TENSOR_CLASS
                         : strstr(name, "12AutogradMeta") ? AUTOGRAD_META_CLASS
                                                          : OTHER_CLASS;
  return *type = (struct cpp_type){vtable, class, strstr(name, "_Sp_counted_") != NULL};
}
