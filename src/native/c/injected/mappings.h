// Two things that libtorch maps, past every allocator: tensors in shared memory, and compiled kernels.

static uint32_t kernels_compiled[TL_SITES];
// A native program that maps this much for itself has an allocator of its own, as Rust's may.
enum { MIN_ARENA_BYTES = 1 << 20 };
static struct range own_code;

static int is_in_libtorch(const void *code) {
  // `dladdr` reads through all of a library's symbols, and every batch is mapped by the same call.
  static const void *known;
  if (code == LOAD(known)) return 1;
  Dl_info library;
  if (!dladdr(code, &library)) return 0;
  if (!strstr(library.dli_fname, "/libtorch_cpu.so") && !strstr(library.dli_fname, "/libc10.so")) return 0;
  STORE(known, code);
  return 1;
}

// A DataLoader's batches arrive this way. They count only in a process that iterates, so not in its workers too.
static void note_shared_tensor(void *data, size_t bytes, const void *caller) {
  int64_t iterations = 0;
  for (int axis = 0; axis < AXES; axis++) iterations += slot->iterations[axis];
  if (iterations && site_to_charge() != TL_UNCOUNTED && is_in_libtorch(caller))
    tl_track(TL_TENSOR, data, (int64_t)bytes);
}

// Libraries for RDMA hook libc's own, and must see every call. Only before `dlsym` can be used, when an
// allocator may call these already, do they go straight to the kernel.
static struct {
  void *(*mmap)(void *, size_t, int, int, int, off_t);
  int (*munmap)(void *, size_t);
  int (*mprotect)(void *, size_t, int);
} libcs;

static void find_mapping_functions(void) {
  libcs.mmap = dlsym(RTLD_NEXT, "mmap");
  libcs.munmap = dlsym(RTLD_NEXT, "munmap");
  libcs.mprotect = dlsym(RTLD_NEXT, "mprotect");
}

static inline void *map(void *at, size_t bytes, int protection, int flags, int file, off_t offset, const void *caller) {
  void *data = libcs.mmap ? libcs.mmap(at, bytes, protection, flags, file, offset)
                          : (void *)syscall(SYS_mmap, at, bytes, (long)protection, (long)flags, (long)file, offset);
  if (data != MAP_FAILED && (flags & MAP_SHARED) && file >= 0) note_shared_tensor(data, bytes, caller);
  int is_arena = (flags & (MAP_ANONYMOUS | MAP_SHARED | MAP_STACK)) == MAP_ANONYMOUS && bytes >= MIN_ARENA_BYTES;
  if (is_arena && (uintptr_t)caller - own_code.start < own_code.length) tl_announce(TL_HAS_OWN_ALLOCATOR);
  return data;
}

void *mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
  return map(at, bytes, protection, flags, file, offset, CALLER);
}

void *mmap64(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
  return map(at, bytes, protection, flags, file, offset, CALLER);
}

int munmap(void *data, size_t bytes) {
  if (!is_paused) tl_untrack(data);
  return libcs.munmap ? libcs.munmap(data, bytes) : (int)syscall(SYS_munmap, data, bytes);
}

// oneDNN makes each new kernel executable. A line that keeps doing so is filling a cache.
int mprotect(void *data, size_t bytes, int protection) {
  uint32_t site = protection & PROT_EXEC ? line_site(site_of_block(TL_HEAP, site_to_charge(), SIZE_MAX)) : 0;
  if (protection & PROT_EXEC) __atomic_add_fetch(&kernels_compiled[site], 1, __ATOMIC_RELAXED);
  return libcs.mprotect ? libcs.mprotect(data, bytes, protection)
                        : (int)syscall(SYS_mprotect, data, bytes, (long)protection);
}
