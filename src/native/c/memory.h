// Counts live tensor storage. The malloc counter knows it by who asks for it, which costs nothing
// more and leaves the heap as it would be. Where that will not do, an allocator is wrapped around libtorch's.
#pragma once
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "counter.h"

namespace {

// Looked up at run time, so that passes which do not count run without the counter loaded.
struct {
  decltype(&tl_count) count;
  decltype(&tl_site) site;
  decltype(&tl_pause) pause;
  decltype(&tl_read) read;
  decltype(&tl_ignore) ignore;
  decltype(&tl_set_site) set_site;
  decltype(&tl_take_for_tensors) take_for_tensors;
  decltype(&tl_weighs_tensors) weighs_tensors;
} counter;

struct Uncounted {
  int was_paused = counter.pause ? counter.pause(1) : 0;
  ~Uncounted() {
    if (counter.pause) counter.pause(was_paused);
  }
};

c10::Allocator *host_allocator;
std::atomic<uint32_t> storage_layer{TL_TENSOR};

// A header keeps data and context the same pointer, which `raw_allocate` (oneDNN) relies on.
struct alignas(64) StorageHeader {
  int64_t bytes;
  uint32_t layer, site;
};

void free_storage(void *data) {
  if (!data) return;
  StorageHeader *header = static_cast<StorageHeader *>(data) - 1;
  counter.count(header->layer, header->site, -header->bytes);
  host_allocator->raw_deallocate(header);
}

c10::DataPtr allocate_storage(size_t bytes) {
  void *data = nullptr;
  if (bytes > 0) {
    uint32_t site = counter.site();
    Uncounted not_also_heap;
    void *block = host_allocator->raw_allocate(bytes + sizeof(StorageHeader));
    auto *header = new (block) StorageHeader{int64_t(bytes), storage_layer, site};
    counter.count(header->layer, site, header->bytes);
    data = header + 1;
  }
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

// Pinned memory comes from CUDA's host allocator, which knows a block by its context. So only the
// deleter is exchanged.
struct PinnedBlock {
  int64_t bytes;
  uint32_t site;
  c10::DeleterFnPtr deleter;
};
std::mutex pinned_lock;
std::unordered_map<void *, PinnedBlock> pinned_blocks;

void free_pinned(void *context) {
  std::unique_lock<std::mutex> guard(pinned_lock);
  PinnedBlock block = pinned_blocks.extract(context).mapped();
  guard.unlock();
  counter.count(TL_TENSOR, block.site, -block.bytes);
  Uncounted allocators_records;
  block.deleter(context);
}

[[maybe_unused]] void count_if_pinned(const IValue &result) {
  if (!host_allocator || !result.isTensor() || !result.toTensor().is_cpu() || !result.toTensor().has_storage()) return;
  const c10::Storage &storage = result.toTensor().storage();
  auto &data = const_cast<c10::DataPtr &>(storage.data_ptr());
  PinnedBlock block{int64_t(storage.nbytes()), counter.site(), data.get_deleter()};
  bool is_counted = block.deleter == free_storage || block.deleter == free_pinned;
  if (is_counted || block.deleter == host_allocator->raw_deleter() || !data.get_context()) return;
  if (!result.toTensor().is_pinned() || !data.compare_exchange_deleter(block.deleter, free_pinned)) return;
  counter.count(TL_TENSOR, block.site, block.bytes);
  Uncounted ours;
  std::lock_guard<std::mutex> guard(pinned_lock);
  pinned_blocks[data.get_context()] = block;
}

template <typename Pointer>
void look_up(Pointer &pointer, const char *name) {
  pointer = reinterpret_cast<Pointer>(dlsym(RTLD_DEFAULT, name));
  TORCH_CHECK(pointer, "the malloc counter is not loaded");
}

// False where tensors come from another allocator than glibc's.
bool count_in_malloc() {
  Dl_info function;
  void *symbol = nullptr;
  if (!dladdr1(reinterpret_cast<void *>(&c10::alloc_cpu), &function, &symbol, RTLD_DL_SYMENT) || !symbol) return false;
  counter.take_for_tensors(reinterpret_cast<uintptr_t>(function.dli_saddr), static_cast<ElfW(Sym) *>(symbol)->st_size);
  Uncounted trial;
  host_allocator->allocate(1);
  return counter.weighs_tensors();
}

#ifdef TL_WITH_CUDA
// The reports that follow a GPU's blocks make libtorch keep a record of each host tensor too, which is not the scenario's.
constexpr bool HAS_RECORDS_TO_HIDE = true;
#else
constexpr bool HAS_RECORDS_TO_HIDE = false;
#endif

const Functions memory_functions = {
    // (whether a device is simulated, as an int)
    {"count_tensors",
     [](Stack &in) -> IValue {
       if (host_allocator) return {};
       look_up(counter.count, "tl_count");
       look_up(counter.site, "tl_site");
       look_up(counter.pause, "tl_pause");
       look_up(counter.read, "tl_read");
       look_up(counter.ignore, "tl_ignore");
       look_up(counter.set_site, "tl_set_site");
       look_up(counter.take_for_tensors, "tl_take_for_tensors");
       look_up(counter.weighs_tensors, "tl_weighs_tensors");
       host_allocator = c10::GetCPUAllocator();
       // Tried first in any case: a storage that Python makes, as `copy.deepcopy` does, passes the wrapper by.
       if (count_in_malloc() && !HAS_RECORDS_TO_HIDE && !in.at(0).toInt()) return {};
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
