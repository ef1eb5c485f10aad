// Counts the blocks that do not come from malloc, and so have no trailer: a GPU's, pinned and shared tensors,
// and those of an allocator that is built into libtorch.
//
// The table takes its memory straight from the kernel. An allocator may call `munmap` while it holds its own
// lock, and that looks a block up here.

enum { TRACKED_BUCKETS = 1 << 16, TRACKED_CHUNK_BYTES = 1 << 16 };

static struct tracked {
  struct tracked *next;
  const void *data;
  int64_t bytes;
  uint32_t layer, site;
} *tracked_buckets[TRACKED_BUCKETS], *spare_tracked;
static int tracked_lock, has_tracked;

static int try_lock(int *flag) { return !__atomic_exchange_n(flag, 1, __ATOMIC_ACQUIRE); }
static void lock(int *flag) {
  while (!try_lock(flag)) sched_yield();
}
static void unlock(int *flag) { __atomic_store_n(flag, 0, __ATOMIC_RELEASE); }

static inline uint64_t mix(uint64_t bits) { return bits * 0x9E3779B97F4A7C15u >> 32; }

// Null if the kernel refuses. Only the pages that are used cost memory.
static void *map_private(size_t bytes) {
  long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void *pages = (void *)syscall(SYS_mmap, NULL, bytes, (long)(PROT_READ | PROT_WRITE), flags, -1L, 0L);
  return pages == MAP_FAILED ? NULL : pages;
}

static void *map_shared(const char *path, size_t bytes, off_t offset) {
  int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return NULL;
  void *pages = (void *)syscall(SYS_mmap, NULL, bytes, (long)(PROT_READ | PROT_WRITE), (long)MAP_SHARED, (long)file, offset);
  close(file);
  return pages == MAP_FAILED ? NULL : pages;
}

// The link that points to its entry, or the null one at the end of its bucket.
static struct tracked **link_to(const void *data) {
  struct tracked **link = &tracked_buckets[mix((uintptr_t)data) % TRACKED_BUCKETS];
  while (*link && (*link)->data != data) link = &(*link)->next;
  return link;
}

void tl_untrack(const void *data) {
  if (!LOAD(has_tracked)) return;
  lock(&tracked_lock);
  struct tracked **link = link_to(data), *entry = *link;
  if (entry) {
    count(entry->layer, entry->site, -entry->bytes);
    *link = entry->next;
    entry->next = spare_tracked;
    spare_tracked = entry;
  }
  unlock(&tracked_lock);
}

void tl_track(uint32_t layer, const void *data, int64_t bytes) {
  uint32_t site = site_of_block(layer, site_to_charge(), (size_t)bytes);
  // Its last owner may have freed this address in a way that we do not see.
  tl_untrack(data);
  lock(&tracked_lock);
  STORE(has_tracked, 1);
  struct tracked *chunk = spare_tracked ? NULL : map_private(TRACKED_CHUNK_BYTES);
  for (size_t at = TRACKED_CHUNK_BYTES / sizeof *chunk; chunk && at-- > 0; spare_tracked = &chunk[at])
    chunk[at].next = spare_tracked;
  struct tracked *entry = spare_tracked;
  if (entry) {
    spare_tracked = entry->next;
    *entry = (struct tracked){NULL, data, bytes, layer, site};
    *link_to(data) = entry;
    count(layer, site, bytes);
  }
  unlock(&tracked_lock);
}
