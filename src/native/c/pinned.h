// Counts pinned tensors, which come from CUDA's host allocator and not from malloc.
//
// That allocator reports nothing, and cannot be wrapped: libtorch calls other methods of it, which differ in each
// release. So it gets a copy of its table of virtual functions, in which only `allocate` is ours.
#pragma once
#include <ATen/detail/CUDAHooksInterface.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "memory.h"

namespace {

c10::DataPtr (*pinned_allocate)(c10::Allocator *, size_t);
std::atomic<c10::DeleterFnPtr> pinned_deleter;
// If not 0, no other process may free a block.
pid_t only_freeing_process;

void free_pinned(void *context) {
  counter.untrack(context);
  Uncounted allocators_records;
  if (!only_freeing_process || getpid() == only_freeing_process) pinned_deleter.load()(context);
}

// The allocator knows a block by its context, so only the deleter is exchanged.
c10::DataPtr allocate_pinned(c10::Allocator *allocator, size_t bytes) {
  c10::DataPtr data = [&] {
    Uncounted allocators_records;
    return pinned_allocate(allocator, bytes);
  }();
  if (!data.get_context()) return data;
  c10::DeleterFnPtr none = nullptr;
  pinned_deleter.compare_exchange_strong(none, data.get_deleter());
  if (data.compare_exchange_deleter(pinned_deleter, free_pinned))
    counter.track(TL_TENSOR, data.get_context(), int64_t(bytes));
  return data;
}

// It does not start CUDA.
void count_pinned_tensors() {
  c10::Allocator *allocator = at::detail::getCUDAHooks().getPinnedMemoryAllocator();
  if (!allocator || pinned_allocate) return;
  // In the Itanium ABI, two words about the class come before the functions. A pointer to a virtual function holds its
  // offset among them, beside a flag.
  enum { HEAD = 2, MAX_FUNCTIONS = 64 };
  static void *table[HEAD + MAX_FUNCTIONS];
  auto method = &c10::Allocator::allocate;
  uintptr_t offset;
  std::memcpy(&offset, &method, sizeof offset);
  void **&functions = *reinterpret_cast<void ***>(allocator);
  std::memcpy(table, functions - HEAD, sizeof table);
  void *&entry = table[HEAD + offset / sizeof(void *)];
  pinned_allocate = reinterpret_cast<decltype(pinned_allocate)>(entry);
  entry = reinterpret_cast<void *>(allocate_pinned);
  functions = table + HEAD;
}

}  // namespace
