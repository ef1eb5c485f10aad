// The CUDA caching allocator: its figures, and which site each of its blocks belongs to.
#pragma once

#ifndef TL_WITH_CUDA
namespace {
const Functions gpu_functions;
}
#else
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/ones.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/profiler/orchestration/observer.h>

#include <link.h>

#include <mutex>
#include <unordered_map>

#if TORCH_AT_LEAST(2, 9)
#include <c10/core/CachingDeviceAllocator.h>
#else
#include <c10/cuda/CUDACachingAllocator.h>
#endif

#include "autograd.h"
#include "gpu_runtime.h"
#include "memory.h"

namespace {

c10::DeviceIndex gpu_index;

#if TORCH_AT_LEAST(2, 9)
auto allocator_stats(c10::DeviceIndex gpu = gpu_index) { return c10::getDeviceAllocator(c10::kCUDA)->getDeviceStats(gpu); }
void empty_cache() { c10::getDeviceAllocator(c10::kCUDA)->emptyCache(); }
void reset_peaks() { c10::getDeviceAllocator(c10::kCUDA)->resetPeakStats(gpu_index); }
#else
auto allocator_stats(c10::DeviceIndex gpu = gpu_index) { return c10::cuda::CUDACachingAllocator::getDeviceStats(gpu); }
void empty_cache() { c10::cuda::CUDACachingAllocator::emptyCache(); }
void reset_peaks() { c10::cuda::CUDACachingAllocator::resetPeakStats(gpu_index); }
#endif
// The place in a statistic of the sum over the small and the large pool.
constexpr size_t ALL_POOLS = 0;

// CUDA tensors do not take the registered allocator, so it cannot be wrapped as the host's is. But
// it reports every block to the profiler's state, which autograd hands on to its device threads.
// The state has to be a real, if disabled, profiler, since libtorch casts it to one unchecked.
namespace profiler = torch::profiler::impl;
struct BlockCounter final : profiler::ProfilerStateBase {
  struct Block {
    int64_t bytes;
    uint32_t site;
  };
  std::mutex lock;
  std::unordered_map<void *, Block> blocks;

#if TORCH_AT_LEAST(2, 0)
  using Total = size_t;
#else
  using Total = int64_t;
#endif

  BlockCounter() : ProfilerStateBase(profiler::ProfilerConfig(profiler::ProfilerState::Disabled)) {}
  profiler::ActiveProfilerType profilerType() override { return profiler::ActiveProfilerType::NONE; }
  // The host's allocator would keep a table of its own, and warn about blocks that are older.
  bool memoryProfilingEnabled() const override { return false; }

  void reportMemoryUsage(void *data, int64_t bytes, Total, Total, c10::Device device) override {
    if (!device.is_cuda()) return;
    uint32_t site = counter.site();
    Uncounted ours;
    std::lock_guard<std::mutex> guard(lock);
    // Also before an allocation: a block may have been freed on a thread that does not report.
    if (auto known = blocks.extract(data)) counter.count(TL_DEVICE_TENSOR, known.mapped().site, -known.mapped().bytes);
    if (bytes <= 0) return;
    blocks.emplace(data, Block{bytes, site});
    counter.count(TL_DEVICE_TENSOR, site, bytes);
  }
};

// The allocator and the driver keep records on the host for each segment that is cached. Counted,
// those would make a cache on the GPU a leak in the heap.
int ignore_records_of_cuda(dl_phdr_info *library, size_t, void *) {
  const char *slash = std::strrchr(library->dlpi_name, '/');
  std::string_view name = slash ? slash + 1 : library->dlpi_name;
  if (name.rfind("libc10_cuda.so", 0) != 0 && name.rfind("libcuda.so", 0) != 0) return 0;
  for (const auto *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++)
    if (part->p_type == PT_LOAD && (part->p_flags & PF_X)) counter.ignore(library->dlpi_addr + part->p_vaddr, part->p_memsz);
  return 0;
}

// A backward pass may return while its device thread still holds the pass's state, and that thread's
// wake-up call may then lie in this thread's queue for many steps. Both would be noise in the heap.
// An empty pass on the GPU waits for the thread, and one on the CPU clears the queue.
void settle_autograd() {
  int was_paused = counter.pause(0);
  uint32_t site = counter.site();
  counter.pause(was_paused);
  counter.set_site(TL_UNCOUNTED);
  c10::AutoGradMode records(true);
  for (at::Device device : {at::Device(c10::kCUDA, gpu_index), at::Device(c10::kCPU)}) {
    at::Tensor nothing = at::ones({0}, device), leaf = nothing.detach().requires_grad_();
    torch::autograd::grad({leaf.view({0})}, {leaf}, {nothing});
  }
  counter.set_site(site);
}

void follow_blocks() {
  c10::ThreadLocalDebugInfo::_push(c10::DebugInfoKind::PROFILER_STATE, std::make_shared<BlockCounter>());
}

// The allocator's total has the last word: cudaMallocAsync reports no blocks.
void reconcile(int64_t allocated) {
  int64_t counted[TL_LAYERS];
  counter.read(counted);
  counter.count(TL_DEVICE_TENSOR, TL_NO_LINE, allocated - counted[TL_DEVICE_TENSOR]);
}

const Functions gpu_functions = {
    // (CUDA, cuDNN) as this libtorch was built with them. It needs no driver, and proves the runtime usable.
    {"gpu_versions",
     [](Stack &) -> IValue {
       GpuRuntime().attach();
       const auto &hooks = at::detail::getCUDAHooks();
       int64_t cudnn = hooks.hasCuDNN() ? hooks.versionCuDNN() : 0;
       return c10::ivalue::Tuple::create(Stack{int64_t(hooks.versionCUDART()), cudnn});
     }},
    // Makes the context, and proves that this build has kernels for the GPU.
    {"use_gpu",
     [](Stack &in) -> IValue {
       gpu_index = c10::DeviceIndex(in.at(0).toInt());
       // First, or CUDA would make a second context on GPU 0.
       c10::impl::getDeviceGuardImpl(c10::kCUDA)->setDevice({c10::kCUDA, gpu_index});
       at::ones({2}, at::Device(c10::kCUDA, gpu_index)).cpu();
       empty_cache();
       reset_peaks();
       gpu_runtime.attach();
       return {};
     }},
    // Holds so many bytes: a mark by which NVML's entry for this process is known.
    {"gpu_hold",
     [](Stack &in) -> IValue {
       gpu_runtime.hold(size_t(in.at(0).toInt()));
       return {};
     }},
    {"count_gpu_tensors",
     [](Stack &) -> IValue {
       dl_iterate_phdr(ignore_records_of_cuda, nullptr);
       follow_blocks();
       return {};
     }},
    // Between steps.
    {"gpu_settle",
     [](Stack &) -> IValue {
       if (std::exchange(has_differentiated, false)) settle_autograd();
       gpu_runtime.synchronize();
       reconcile(allocator_stats().allocated_bytes[ALL_POOLS].current);
       return {};
     }},
    // In the order of `AllocatorStats`.
    {"gpu_stats",
     [](Stack &) -> IValue {
       auto stats = allocator_stats();
       auto allocated = stats.allocated_bytes[ALL_POOLS], reserved = stats.reserved_bytes[ALL_POOLS];
       return c10::ivalue::Tuple::create(Stack{allocated.current, allocated.peak, reserved.current, reserved.peak,
                                               stats.inactive_split_bytes[ALL_POOLS].current, stats.num_alloc_retries});
     }},
    {"gpu_synchronize",
     [](Stack &) -> IValue {
       gpu_runtime.synchronize();
       return {};
     }},
    {"gpu_empty_cache",
     [](Stack &) -> IValue {
       empty_cache();
       return {};
     }},
    {"gpu_reset_peaks",
     [](Stack &) -> IValue {
       reset_peaks();
       return {};
     }},
};

}  // namespace
#endif
