// Counts the malloc'd bytes in use, exactly, by interposing the allocator through LD_PRELOAD.
//
// Each block gets an 8-byte trailer with its requested size and the site that asked for it.
// A header would abort when a library frees a block behind our back, a side table needs a lock
// that forks inherit, and usable sizes jitter from one call to the next.
//
// This is C so that preloading it does not pull in the system's libstdc++ ahead of libtorch's.
#define _GNU_SOURCE
#include "counter.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELAXED)
#define UNUSED __attribute__((unused))
// The default TLS model may call malloc on a thread's first access.
#define PER_THREAD static __thread __attribute__((tls_model("initial-exec")))

// ---- Counters ----

// The claiming thread is the only writer of its lane, so it needs no locked instructions.
// All other threads share the second lane.
struct lane {
  int64_t total, peak;
  // The driver of a watched program clears it.
  int64_t has_allocated;
  int64_t live[TL_LAYERS], by_site[TL_SITES][TL_LAYERS];
};

// Global to the process: an operator's helper threads allocate on its behalf.
static uint32_t current_site = TL_UNCOUNTED;
PER_THREAD int is_owner, is_paused, is_moving;

// A block may be tagged with a stack site in place of its line's site, and then counts for both. `injected/stacks.h`
// gives out those for Python's stacks, and `traced.h` the last ones.
enum { STACK_SITES = TL_SITES / 4, FIRST_STACK_SITE = TL_SITES - STACK_SITES };
enum { NATIVE_STACK_SITES = STACK_SITES / 4, FIRST_NATIVE_STACK_SITE = TL_SITES - NATIVE_STACK_SITES };
static struct stack_site {
  int64_t live[TL_LAYERS];
  // The parent of a native stack's site may be that of a Python stack.
  uint32_t line_site, parent, logged;
  int64_t *for_driver;
} stack_sites[STACK_SITES];
#define STACK_SITE(site) stack_sites[(site) - FIRST_STACK_SITE]
static int has_traced_site;

static inline int is_stack_site(uint32_t site) { return site >= FIRST_STACK_SITE && STACK_SITE(site).parent; }
static inline uint32_t line_site(uint32_t site) { return is_stack_site(site) ? STACK_SITE(site).line_site : site; }
static inline uint32_t site_of_block(uint32_t layer, uint32_t site, size_t bytes);

#ifdef TL_INJECTED
// injected/counter.c keeps the lanes where the driver sees them, and knows Python's lines.
static struct lane private_lanes[2], *lanes = private_lanes;
static inline uint32_t site_now(void);
// For a watched program that is not Python. See injected/native/.
static int is_native;
static uint8_t awaits_release[TL_SITES];
static void *latest_blocks[TL_SITES];
static inline uint32_t native_site(uint32_t layer, size_t bytes);
static void note_free(uint32_t site, int64_t change), look_for_libtorch(const void *caller);
// See injected/helper_log.h.
static int64_t rows_logged, *rows_of_loops = &rows_logged;
static void log_for_loops(void);
#else
static struct lane lanes[2];
static inline uint32_t site_now(void) { return LOAD(current_site); }
#endif
#define own lanes[0]
#define shared lanes[1]

__attribute__((always_inline)) static inline void add(uint32_t layer, uint32_t site, int64_t bytes) {
#ifdef TL_INJECTED
  if (__builtin_expect(LOAD(*rows_of_loops) != LOAD(rows_logged), 0)) log_for_loops();
#endif
  for (; __builtin_expect(is_stack_site(site), 0); site = STACK_SITE(site).parent) {
    __atomic_add_fetch(&STACK_SITE(site).live[layer], bytes, __ATOMIC_RELAXED);
    if (STACK_SITE(site).for_driver) __atomic_add_fetch(STACK_SITE(site).for_driver, bytes, __ATOMIC_RELAXED);
  }
#ifdef TL_INJECTED
  if (bytes < 0 && is_native && __builtin_expect(LOAD(awaits_release[site]), 0)) note_free(site, bytes);
#endif
  if (__builtin_expect(is_owner, 1)) {
    STORE(own.total, own.total + bytes);
    STORE(own.live[layer], own.live[layer] + bytes);
    STORE(own.by_site[site][layer], own.by_site[site][layer] + bytes);
  } else {
    __atomic_add_fetch(&shared.total, bytes, __ATOMIC_RELAXED);
    __atomic_add_fetch(&shared.live[layer], bytes, __ATOMIC_RELAXED);
    __atomic_add_fetch(&shared.by_site[site][layer], bytes, __ATOMIC_RELAXED);
  }
}

#include "peaks.h"

__attribute__((always_inline)) static inline void count(uint32_t layer, uint32_t site, int64_t bytes) {
  if (site == TL_UNCOUNTED) return;
  add(layer, site, bytes);
  struct lane *lane = is_owner ? &own : &shared;
  int64_t total = LOAD(own.total) + LOAD(shared.total);
  if (total > LOAD(lane->peak)) STORE(lane->peak, total);
  STORE(lane->has_allocated, 1);
  note_peak(layer, line_site(site), total);
}

static inline uint32_t site_to_charge(void) { return is_paused ? TL_UNCOUNTED : site_now(); }

static struct range {
  uintptr_t start, length;
} ignored[TL_IGNORED], tensor_allocator;
static int ignored_count, has_seen_tensors;

static inline int is_ignored(const void *code) {
  for (int range = 0; range < LOAD(ignored_count); range++)
    if ((uintptr_t)code - ignored[range].start < ignored[range].length) return 1;
  return 0;
}

#define CALLER __builtin_return_address(0)
#ifdef TL_WITH_CUDA
#define SITE_OF_CALLER (is_ignored(CALLER) ? TL_UNCOUNTED : site_to_charge())
#else
// Only CUDA's libraries are ever ignored.
#define SITE_OF_CALLER site_to_charge()
#endif

void tl_ignore(uintptr_t start, uintptr_t length) {
  if (ignored_count == TL_IGNORED) return;
  ignored[ignored_count].start = start;
  ignored[ignored_count].length = length;
  __atomic_add_fetch(&ignored_count, 1, __ATOMIC_RELEASE);
}

void tl_take_for_tensors(uintptr_t start, uintptr_t length) {
  tensor_allocator.start = start;
  tensor_allocator.length = length;
}

int tl_has_seen_tensors(void) { return LOAD(has_seen_tensors); }

uint32_t *tl_site_word(void) { return &current_site; }
void tl_claim_thread(void) { is_owner = 1; }
void tl_set_site(uint32_t site) { STORE(current_site, site % TL_SITES); }
uint32_t tl_site(void) { return site_to_charge(); }
void tl_count(uint32_t layer, uint32_t site, int64_t bytes) { count(layer, site, bytes); }

int tl_pause(int paused) {
  int was_paused = is_paused;
  is_paused = paused;
  return was_paused;
}

void tl_read(int64_t out[TL_LAYERS]) {
  for (int layer = 0; layer < TL_LAYERS; layer++) out[layer] = LOAD(own.live[layer]) + LOAD(shared.live[layer]);
}

int64_t tl_take_peak(void) {
  int64_t own_peak = LOAD(own.peak), shared_peak = LOAD(shared.peak);
  int64_t total = LOAD(own.total) + LOAD(shared.total);
  STORE(own.peak, total);
  STORE(shared.peak, total);
  return own_peak > shared_peak ? own_peak : shared_peak;
}

void tl_read_site(uint32_t site, int64_t out[TL_LAYERS]) {
  site %= TL_SITES;
  for (int layer = 0; layer < TL_LAYERS; layer++)
    out[layer] = LOAD(own.by_site[site][layer]) + LOAD(shared.by_site[site][layer]);
}

#include "samples.h"
#include "tracked.h"
#include "native_stacks.h"
#include "traced.h"

// ---- The allocator underneath ----

static struct {
  void *(*malloc)(size_t);
  void *(*calloc)(size_t, size_t);
  void *(*realloc)(void *, size_t);
  int (*posix_memalign)(void **, size_t, size_t);
  size_t (*usable_size)(void *);
  void (*free)(void *);
} next;
static int is_glibc;

// False only inside dlsym, which in old glibc asks for memory and does without it.
__attribute__((cold, noinline)) static int find_allocator(void) {
  static int resolving;
  if (resolving) return 0;
  resolving = 1;
  next.malloc = dlsym(RTLD_NEXT, "malloc");
  next.calloc = dlsym(RTLD_NEXT, "calloc");
  next.realloc = dlsym(RTLD_NEXT, "realloc");
  next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
  next.usable_size = dlsym(RTLD_NEXT, "malloc_usable_size");
  next.free = dlsym(RTLD_NEXT, "free");
  return 1;
}

static inline int resolve(void) { return __builtin_expect(next.free != NULL, 1) || find_allocator(); }

// tcmalloc allocates when it is first asked. That block gets 0, and so no trailer.
static size_t ask_allocator_for_size(void *data) {
  PER_THREAD int is_asking;
  if (is_asking) return 0;
  int was_paused = is_paused;
  is_asking = is_paused = 1;
  size_t size = next.usable_size(data);
  is_asking = 0, is_paused = was_paused;
  return size;
}

// glibc keeps a block's size in the word before it. Asking for it costs as much as all the counting.
enum { GLIBC_FLAGS = 7, GLIBC_IS_MAPPED = 2 };

static inline size_t usable_size(void *data) {
  size_t word = __builtin_expect(LOAD(is_glibc), 1) ? ((size_t *)data)[-1] : GLIBC_IS_MAPPED;
  if (__builtin_expect(word & GLIBC_IS_MAPPED, 0)) return ask_allocator_for_size(data);
  return (word & ~(size_t)GLIBC_FLAGS) - sizeof word;
}

// The trial block tells glibc's checking and tagging modes, whose sizes differ.
__attribute__((constructor)) static void recognise_glibc(void) {
  Dl_info allocator, libc;
  if (!resolve() || !dladdr((void *)next.malloc, &allocator)) return;
  if (!dladdr((void *)gnu_get_libc_version, &libc) || allocator.dli_fbase != libc.dli_fbase) return;
  size_t *trial = next.malloc(1);
  STORE(is_glibc, trial && next.usable_size(trial) == (trial[-1] & ~(size_t)GLIBC_FLAGS) - sizeof *trial);
  next.free(trial);
}

// The resident bytes that go back to the system when malloc's free pages do. Other allocators do not heed
// `malloc_trim`.
int64_t tl_trim_heap(void) {
  int64_t before = tl_resident();
  if (!is_glibc || before == NOT_SAMPLED) return NOT_SAMPLED;
  malloc_trim(0);
  int64_t after = tl_resident();
  return before > after ? before - after : 0;
}

// ---- Trailers: 23 bits of slack, 1 for the layer, 16 of site, and 24 that tell our blocks from foreign ones ----

// An allocator may round a large block up by more than the trailer can say. The size then stands just before it.
// The copies are builtins because this file is compiled with -fno-builtin.
enum { TRAILER = sizeof(uint64_t), LAYER_SHIFT = 23, MAX_SLACK = (1 << LAYER_SHIFT) - 1 };

struct block {
  char *trailer;  // NULL for a block that did not come through us
  size_t size;
  uint32_t site, layer;
};

static inline uint64_t check_bits(const void *data) {
  return (((uintptr_t)data * 0x9E3779B97F4A7C15u) >> 40) | 1;
}

__attribute__((always_inline)) static inline void *tag_as(uint32_t layer, void *data, size_t size, uint32_t site) {
  size_t usable = data ? usable_size(data) : 0, room = usable - TRAILER;
  if (!usable) return data;
  size_t slack = room - size > MAX_SLACK ? MAX_SLACK : room - size;
  uint64_t trailer = check_bits(data) << 40 | (uint64_t)site << 24 | (uint64_t)layer << LAYER_SHIFT | slack;
  __builtin_memcpy((char *)data + room, &trailer, TRAILER);
  if (__builtin_expect(slack == MAX_SLACK, 0)) __builtin_memcpy((char *)data + room - sizeof size, &size, sizeof size);
  count(layer, site, (int64_t)size);
#ifdef TL_INJECTED
  if (is_native) STORE(latest_blocks[site], data);
#endif
  return data;
}
#define tag(data, size, site) tag_as(TL_HEAP, data, size, site)

static inline struct block inspect_within(void *data, size_t usable) {
  struct block foreign = {NULL, usable, TL_UNCOUNTED, TL_HEAP};
  if (usable < TRAILER) return foreign;
  char *place = (char *)data + usable - TRAILER;
  uint64_t trailer;
  __builtin_memcpy(&trailer, place, TRAILER);
  // The search for holders tries millions of addresses, so some pass the first test by chance.
  if (trailer >> 40 != check_bits(data) || (trailer & MAX_SLACK) > usable - TRAILER) return foreign;
  size_t size = usable - TRAILER - (trailer & MAX_SLACK);
  if (__builtin_expect((trailer & MAX_SLACK) == MAX_SLACK, 0))
    __builtin_memcpy(&size, place - sizeof size, sizeof size);
  return (struct block){place, size, (uint16_t)(trailer >> 24), trailer >> LAYER_SHIFT & 1};
}
#define inspect(data) inspect_within(data, usable_size(data))

__attribute__((always_inline)) static inline void untag(struct block block) {
  if (!block.trailer) return;
  __builtin_memset(block.trailer, 0, TRAILER);
  if (block.site != TL_UNCOUNTED) add(block.layer, block.site, -(int64_t)block.size);
}

static inline int can_allocate(size_t size) {
  if (size <= SIZE_MAX - TRAILER && resolve()) return 1;
  errno = ENOMEM;
  return 0;
}

static inline size_t product_or_max(size_t items, size_t item_size) {
  size_t size;
  return __builtin_mul_overflow(items, item_size, &size) ? SIZE_MAX : size;
}

// The search for holders follows whatever looks like a pointer in a block, so what an earlier block left there must go.
enum { MAX_CLEARED_BYTES = 2048 };
#ifdef TL_INJECTED
static int clears_blocks;
#else
enum { clears_blocks = 0 };
#endif

static inline void *cleared(void *data, size_t from, size_t size) {
  if (clears_blocks && !is_paused && data && from < size && size <= MAX_CLEARED_BYTES)
    memset((char *)data + from, 0, size - from);
  return data;
}

__attribute__((always_inline)) static inline void *allocate(size_t size, uint32_t site) {
  site = site_of_block(TL_HEAP, site, size);
  return can_allocate(size) ? tag(cleared(next.malloc(size + TRAILER), 0, size), size, site) : NULL;
}

// ---- The interposed functions ----

// A program may have its own of these. Calls to a weak function reach that one, and so never mix two allocators.
#define REPLACEABLE __attribute__((weak))

// The linker defines these two for each library.
extern const char __ehdr_start[] __attribute__((visibility("hidden"))), __etext[] __attribute__((visibility("hidden")));
#define IS_OURS(function) ((const char *)(function) >= __ehdr_start && (const char *)(function) < __etext)

// A program at a fixed address, such as Debian's and Ubuntu's Python, has a stub for each function whose address it
// takes. The stub is then that function's address in every library, though it only jumps on.
static int is_stub(const void *function) {
  Dl_info place;
  const ElfW(Sym) *symbol = NULL;
  return dladdr1(function, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol && symbol->st_shndx == SHN_UNDEF;
}

// A trial has shown that calls to malloc come here.
static int gets_malloc;

REPLACEABLE void *malloc(size_t size) { return allocate(size, SITE_OF_CALLER); }

void *calloc(size_t items, size_t item_size) {
  size_t size = product_or_max(items, item_size);
  uint32_t site = site_of_block(TL_HEAP, SITE_OF_CALLER, size);
  return can_allocate(size) ? tag(next.calloc(1, size + TRAILER), size, site) : NULL;
}

REPLACEABLE void free(void *data) {
  if (!data || !resolve()) return;
  untag(inspect(data));
  next.free(data);
}

REPLACEABLE void *realloc(void *data, size_t size) {
  if (!data) return allocate(size, SITE_OF_CALLER);
  if (size == 0) {
    free(data);
    return NULL;
  }
  if (!can_allocate(size)) return NULL;
  // Before the block is out of the count, since this may check the sites.
  uint32_t site = site_of_block(TL_HEAP, SITE_OF_CALLER, size);
  struct block old = inspect(data);
  is_moving = 1;
  untag(old);
  is_moving = 0;
  void *moved = next.realloc(data, size + TRAILER);
  if (moved) return tag(cleared(moved, old.size, size), size, site);
  if (old.trailer) tag(data, old.size, old.site);
  return NULL;
}

void *reallocarray(void *data, size_t items, size_t item_size) {
  return realloc(data, product_or_max(items, item_size));
}

int posix_memalign(void **out, size_t alignment, size_t size) {
  if (!can_allocate(size)) return ENOMEM;
#ifdef TL_INJECTED
  if (is_native && !LOAD(tensor_allocator.length)) look_for_libtorch(CALLER);
#endif
  int is_tensor = (uintptr_t)CALLER - tensor_allocator.start < tensor_allocator.length;
  if (is_tensor && !LOAD(has_seen_tensors)) STORE(has_seen_tensors, 1);
  uint32_t layer = is_tensor ? TL_TENSOR : TL_HEAP, site = site_of_block(layer, SITE_OF_CALLER, size);
  int error = next.posix_memalign(out, alignment, size + TRAILER);
  if (!error) tag_as(layer, is_tensor ? *out : cleared(*out, 0, size), size, site);
  return error;
}

void *memalign(size_t alignment, size_t size) {
  size_t power_of_two = sizeof(void *);
  while (power_of_two && power_of_two < alignment) power_of_two *= 2;
  void *data = NULL;
  int error = posix_memalign(&data, power_of_two, size);
  if (error) errno = error;
  return data;
}

REPLACEABLE void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }
void *valloc(size_t size) { return memalign((size_t)getpagesize(), size); }

// Callers may write to every byte this reports, so it must stop short of the trailer.
size_t malloc_usable_size(void *data) { return data && resolve() ? inspect(data).size : 0; }

#include "operators.h"
#ifdef TL_WITH_CUDA
#include "gpu_blocks.h"
#endif

// Whether known blocks are counted to the byte. They are not if the program has its own malloc, or another comes before
// us in LD_PRELOAD. Call it on the claiming thread, before Python's lines are followed.
int tl_counts_heap(void) {
  enum { BYTES = 1000, BLOCKS = 4 };
  if (!IS_OURS(malloc) && !is_stub((void *)malloc)) return 0;
  // A program's own `new` must not be called before its constructors have run.
  int has_own_new = !IS_OURS(_Znwm) || !IS_OURS(_ZdlPv);
  uint32_t site = __atomic_exchange_n(&current_site, TL_NO_LINE, __ATOMIC_RELAXED);
  int64_t before = own.live[TL_HEAP];
  // Alone at first: if a stub leads to another allocator, that must not be given a block from our calloc.
  void *first = malloc(BYTES);
  int has_come_here = own.live[TL_HEAP] - before == BYTES;
  free(first);
  if (!has_come_here) return STORE(current_site, site), 0;
  void *blocks[BLOCKS] = {(has_own_new ? malloc : _Znwm)(BYTES), calloc(1, BYTES), realloc(malloc(1), BYTES),
                          aligned_alloc(8, BYTES)};
  int64_t counted = own.live[TL_HEAP] - before;
  for (int at = 0; at < BLOCKS; at++) (at || has_own_new ? free : _ZdlPv)(blocks[at]);
  STORE(current_site, site);
  STORE(gets_malloc, counted == BLOCKS * BYTES && own.live[TL_HEAP] == before);
  return gets_malloc;
}
