// Counts live tensor storage. The malloc counter knows it by who asks for it, which costs nothing
// more and leaves the heap as it would be. Where that will not do, an allocator is wrapped around libtorch's.
#pragma once
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <dlfcn.h>
#include <link.h>

#include <atomic>

#include "counter.h"

namespace {

// Looked up at run time, so that passes which do not count run without the counter loaded.
struct {
  decltype(&tl_count) count;
  decltype(&tl_track) track;
  decltype(&tl_untrack) untrack;
  decltype(&tl_site) site;
  decltype(&tl_pause) pause;
  decltype(&tl_read) read;
  decltype(&tl_ignore) ignore;
  decltype(&tl_set_site) set_site;
  decltype(&tl_take_for_tensors) take_for_tensors;
  decltype(&tl_has_seen_tensors) has_seen_tensors;
} counter;

struct Uncounted {
  int was_paused = counter.pause ? counter.pause(1) : 0;
  ~Uncounted() {
    if (counter.pause) counter.pause(was_paused);
  }
};

c10::Allocator *host_allocator;
std::atomic<uint32_t> storage_layer{TL_TENSOR};

void free_storage(void *data) {
  if (!data) return;
  counter.untrack(data);
  host_allocator->raw_deallocate(data);
}

// Its data and its context are the same pointer, which `raw_allocate` (oneDNN) relies on.
c10::DataPtr allocate_storage(size_t bytes) {
  void *data = nullptr;
  if (Uncounted not_also_heap; bytes > 0) data = host_allocator->raw_allocate(bytes);
  if (data) counter.track(storage_layer, data, int64_t(bytes));
  return {data, data, free_storage, c10::Device(c10::kCPU)};
}

struct CountingAllocator final : c10::Allocator {
#if TORCH_AT_LEAST(2, 3)
  c10::DataPtr allocate(size_t bytes) override { return allocate_storage(bytes); }
  void copy_data(void *to, const void *from, size_t bytes) const override { default_copy_data(to, from, bytes); }
#else
  c10::DataPtr allocate(size_t bytes) const override { return allocate_storage(bytes); }
#endif
  c10::DeleterFnPtr raw_deleter() const override { return free_storage; }
};

template <typename Pointer>
void look_up(Pointer &pointer, const char *name) {
  pointer = reinterpret_cast<Pointer>(dlsym(RTLD_DEFAULT, name));
  TORCH_CHECK(pointer, "the malloc counter is not loaded");
}

// Tries it on one tensor. False where libtorch has an allocator of its own built in.
bool count_in_malloc() {
  Dl_info function;
  void *symbol = nullptr;
  if (!dladdr1(reinterpret_cast<void *>(&c10::alloc_cpu), &function, &symbol, RTLD_DL_SYMENT) || !symbol) return false;
  counter.take_for_tensors(reinterpret_cast<uintptr_t>(function.dli_saddr), static_cast<ElfW(Sym) *>(symbol)->st_size);
  Uncounted trial;
  host_allocator->allocate(1);
  return counter.has_seen_tensors();
}

const Functions memory_functions = {
    // (whether a device is simulated, as an int)
    {"count_tensors",
     [](Stack &in) -> IValue {
       if (host_allocator) return {};
       look_up(counter.count, "tl_count");
       look_up(counter.track, "tl_track");
       look_up(counter.untrack, "tl_untrack");
       look_up(counter.site, "tl_site");
       look_up(counter.pause, "tl_pause");
       look_up(counter.read, "tl_read");
       look_up(counter.ignore, "tl_ignore");
       look_up(counter.set_site, "tl_set_site");
       look_up(counter.take_for_tensors, "tl_take_for_tensors");
       look_up(counter.has_seen_tensors, "tl_has_seen_tensors");
       host_allocator = c10::GetCPUAllocator();
       // Tried first in any case: a storage that Python makes, as `copy.deepcopy` does, passes the wrapper by.
       if (count_in_malloc() && !in.at(0).toInt()) return {};
       c10::SetCPUAllocator(new CountingAllocator, /*priority=*/100);
       return {};
     }},
    {"allocate_on_simulated_device",
     [](Stack &in) -> IValue {
       storage_layer = in.at(0).toBool() ? TL_DEVICE_TENSOR : TL_TENSOR;
       return {};
     }},
};

}  // namespace
