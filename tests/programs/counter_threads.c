// Drives the injected counter from several threads, for ThreadSanitizer. With an argument it also races on purpose.
//
// The counter's functions get other names, so that the sanitizer's own malloc lies under them.
#define _GNU_SOURCE
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#undef strdup
#undef strndup
#define malloc counted_malloc
#define calloc counted_calloc
#define realloc counted_realloc
#define reallocarray counted_reallocarray
#define free counted_free
#define posix_memalign counted_posix_memalign
#define memalign counted_memalign
#define aligned_alloc counted_aligned_alloc
#define valloc counted_valloc
#define malloc_usable_size counted_usable_size
#define strdup counted_strdup
#define strndup counted_strndup
#define mmap counted_mmap
#define mmap64 counted_mmap64
#define munmap counted_munmap
#define mprotect counted_mprotect
void *mmap(void *, size_t, int, int, int, off_t), *calloc(size_t, size_t);
int munmap(void *, size_t);
#include "../../src/native/c/injected/counter.c"

enum { THREADS = 4, ROUNDS = 20000, SHARED = 64 };
static void *handed_over[SHARED];
static int races, raced;

static void work_once(uintptr_t number) {
  tl_set_site(tl_name_site(1, (int32_t)(number % 50), number % 3 ? "add" : "mul"));
  void *block = realloc(number % 2 ? malloc(number % 500) : aligned_alloc(64, 100), 1 + number % 3000);
  tl_track(TL_DEVICE_TENSOR, block, 512);
  mprotect(NULL, 0, PROT_READ | PROT_EXEC);
  // Another thread frees it.
  if ((block = __atomic_exchange_n(&handed_over[number % SHARED], block, __ATOMIC_ACQ_REL)))
    tl_untrack(block), free(block);
}

static void *work(void *first) {
  if (races) raced++;
  for (uintptr_t round = 0; round < ROUNDS; round++) work_once((uintptr_t)first + round);
  return NULL;
}

int main(int count, char **arguments UNUSED) {
  pthread_t threads[THREADS];
  int64_t live[TL_LAYERS];
  races = count > 1;
  tl_set_site(TL_NO_LINE);
  for (uintptr_t at = 0; at < THREADS; at++) pthread_create(&threads[at], NULL, work, (void *)(at * 7));
  // This thread has the lane without atomic operations, and takes the samples.
  for (uintptr_t round = 0; round < ROUNDS; round++) work_once(round), end_watched_iteration(MARKER_AXIS);
  for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
  tl_read(live);
  if (live[TL_DEVICE_TENSOR] != SHARED * 512) return puts("the blocks that are left were miscounted"), 1;
  for (int at = 0; at < SHARED; at++) tl_untrack(handed_over[at]), free(handed_over[at]);
  tl_read(live);
  return live[TL_HEAP] || live[TL_DEVICE_TENSOR] ? (puts("bytes are counted that were freed"), 1) : 0;
}
