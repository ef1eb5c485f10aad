// Counts Python's own objects, which come from its pools and not from malloc.
//
// It wraps the allocator before the interpreter starts, so every block gets a header.
// PYTHONMALLOC=malloc would show them too, but it slows the program and changes how its heap fragments.

struct object_header {
  uint64_t size;
  uint32_t check, site;
};

enum { HEADER = sizeof(struct object_header), RAW_DOMAIN = 0, MEM_DOMAIN = 1, OBJECT_DOMAIN = 2 };

static struct python_allocator pools[OBJECT_DOMAIN + 1];
static int counts_objects;
static void ask_for_check(void);

static inline uint32_t object_check(const void *data) { return (uint32_t)mix((uintptr_t)data) | 1; }

// Null for a block that did not come through us.
static inline struct object_header *header_of(void *data) {
  struct object_header *header = (struct object_header *)data - 1;
  return header->check == object_check(data) ? header : NULL;
}

static inline void *tag_object(struct object_header *header, size_t size, uint32_t site) {
  if (!header) return NULL;
  *header = (struct object_header){size, object_check(header + 1), site};
  count(TL_HEAP, site, (int64_t)size);
  return header + 1;
}

static inline void untag_object(struct object_header *header) {
  header->check = 0;
  if (header->site != TL_UNCOUNTED) add(TL_HEAP, header->site, -(int64_t)header->size);
}

// Large blocks go on to malloc, which must not count them again.
#define PAUSED(call)                \
  ({                                \
    int was_paused = is_paused;     \
    is_paused = 1;                  \
    void *paused_result = (call);   \
    is_paused = was_paused;         \
    paused_result;                  \
  })

static void *object_malloc(void *context, size_t size) {
  const struct python_allocator *pool = context;
  if (__builtin_expect(LOAD(slot->wants_check), 0) && !is_paused) ask_for_check();
  return tag_object(PAUSED(pool->malloc(pool->context, size + HEADER)), size, site_to_charge());
}

// Python has checked that the product fits.
static void *object_calloc(void *context, size_t items, size_t item_size) {
  const struct python_allocator *pool = context;
  return tag_object(PAUSED(pool->calloc(pool->context, 1, items * item_size + HEADER)), items * item_size,
                    site_to_charge());
}

static void *object_realloc(void *context, void *data, size_t size) {
  const struct python_allocator *pool = context;
  if (!data) return object_malloc(context, size);
  struct object_header *header = header_of(data);
  if (!header) return pool->realloc(pool->context, data, size);
  struct object_header old = *header;
  untag_object(header);
  void *moved = PAUSED(pool->realloc(pool->context, header, size + HEADER));
  if (!moved) tag_object(header, old.size, old.site);
  return tag_object(moved, size, site_to_charge());
}

static void object_free(void *context, void *data) {
  const struct python_allocator *pool = context;
  struct object_header *header = data ? header_of(data) : NULL;
  if (header) untag_object(header);
  pool->free(pool->context, header ? header : data);
}

static void count_objects(void) {
  for (int domain = MEM_DOMAIN; domain <= OBJECT_DOMAIN; domain++) {
    PyMem_GetAllocator(domain, &pools[domain]);
    PyMem_SetAllocator(
        domain, &(struct python_allocator){&pools[domain], object_malloc, object_calloc, object_realloc, object_free});
  }
  counts_objects = 1;
}

// An object lies up to two pairs of words into its block: the collector's links, and its attributes.
static inline struct object_header *header_of_object(char *object) {
  struct object_header *header = NULL;
  for (int skipped = 0; !header && skipped <= 32; skipped += 16) header = header_of(object - skipped);
  return header;
}

// A float, tuple, list or dict is mostly a dead one used again, whose block some other line paid for.
static int charge_new_object(void *object, int event, void *unused UNUSED) {
  struct object_header *header = event == 0 ? header_of_object(object) : NULL;
  uint32_t site = header ? site_to_charge() : 0;
  if (header && header->site != site) {
    count(TL_HEAP, header->site, -(int64_t)header->size);
    count(TL_HEAP, header->site = site, (int64_t)header->size);
  }
  return 0;
}

// Whether this one was counted. `-X dev` and PYTHONMALLOC put other allocators in the place of ours.
int tl_counts_objects(PyObject *object) { return counts_objects && header_of_object((char *)object); }

// Python tells of new objects from 3.13 on. It has room for one tracer, which may be tracemalloc's.
void tl_follow_reused_objects(void) {
  void *context;
  if (PyRefTracer_SetTracer && counts_objects && !PyRefTracer_GetTracer(&context))
    PyRefTracer_SetTracer(charge_new_object, NULL);
}
