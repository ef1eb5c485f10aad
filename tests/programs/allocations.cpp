// Takes and returns memory in every way that C and C++ have. It keeps one block of each kind for each of 20 rounds,
// and prints how many bytes the counter saw it keep, and then return. It prints 0 where there is no counter.
#include <dlfcn.h>
#include <malloc.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

static int64_t live() {
  int64_t layers[3] = {};
  if (auto read = reinterpret_cast<void (*)(int64_t *)>(dlsym(RTLD_DEFAULT, "tl_read"))) read(layers);
  return layers[1];
}

#ifdef WITH_OWN_NEW
// Its blocks are not malloc's own, so no other `delete` may get one.
void *operator new(size_t size) {
  if (char *block = static_cast<char *>(size > SIZE_MAX / 4 ? nullptr : malloc(size + 16))) return block + 16;
  throw std::bad_alloc();
}
void operator delete(void *data) noexcept { free(data ? static_cast<char *>(data) - 16 : nullptr); }
#endif

constexpr size_t SIZE = 128, HUGE_SIZE = (70 << 20) + 1;
constexpr std::align_val_t WIDE{64};
using std::nothrow;

const struct {
  void *(*take)();
  void (*give)(void *);
} WAYS[] = {
    {[] { return operator new(SIZE); }, [](void *p) { operator delete(p); }},
    {[] { return operator new(SIZE); }, [](void *p) { operator delete(p, SIZE); }},
    {[] { return operator new(SIZE, nothrow); }, [](void *p) { operator delete(p, nothrow); }},
    {[] { return operator new(SIZE, WIDE); }, [](void *p) { operator delete(p, WIDE); }},
    {[] { return operator new(SIZE, WIDE); }, [](void *p) { operator delete(p, SIZE, WIDE); }},
    {[] { return operator new(SIZE, WIDE, nothrow); }, [](void *p) { operator delete(p, WIDE, nothrow); }},
    {[] { return operator new[](SIZE); }, [](void *p) { operator delete[](p); }},
    {[] { return operator new[](SIZE); }, [](void *p) { operator delete[](p, SIZE); }},
    {[] { return operator new[](SIZE, nothrow); }, [](void *p) { operator delete[](p, nothrow); }},
    {[] { return operator new[](SIZE, WIDE); }, [](void *p) { operator delete[](p, WIDE); }},
    {[] { return operator new[](SIZE, WIDE); }, [](void *p) { operator delete[](p, SIZE, WIDE); }},
    {[] { return operator new[](SIZE, WIDE, nothrow); }, [](void *p) { operator delete[](p, WIDE, nothrow); }},
    {[] { return calloc(2, SIZE / 2); }, free},
    {[] { return realloc(malloc(1), SIZE); }, free},
    {[] { return aligned_alloc(64, SIZE); }, free},
    {[] { return memalign(4096, SIZE); }, free},
    {[]() -> void * { return strdup("1234567"); }, free},
    {[]() -> void * { return strndup("123456789", 7); }, free},
};

int main() {
  enum { ROUNDS = 20, KINDS = sizeof WAYS / sizeof *WAYS };
  static void *kept[ROUNDS][KINDS];
  live();
  int64_t before = live();
  // An allocator rounds this one up by megabytes.
  void *huge = malloc(HUGE_SIZE);
  for (auto &blocks : kept)
    for (int kind = 0; kind < KINDS; kind++) {
      // Many at once, so that a block that went back to the wrong size class is handed out again.
      static void *many[2000];
      for (void *&block : many) block = memset(WAYS[kind].take(), 1, 8);
      for (void *block : many) WAYS[kind].give(block);
      blocks[kind] = WAYS[kind].take();
    }
  int64_t held = live() - before;
  for (auto &blocks : kept)
    for (int kind = 0; kind < KINDS; kind++) WAYS[kind].give(blocks[kind]);
  free(huge);
  fprintf(stderr, "held %lld, left %lld\n", (long long)held, (long long)(live() - before));

  volatile size_t too_much = SIZE_MAX / 2;
  puts(operator new(too_much, nothrow) ? "a block" : "null");
  try {
    operator delete(operator new(too_much));
  } catch (const std::bad_alloc &) {
    puts("bad_alloc");
  }
}
