// The CUDA caching allocator's figures. `gpu_blocks.h` says which site each of its blocks belongs to.
#pragma once

#ifndef TL_WITH_CUDA
namespace {
const Functions gpu_functions;
}
#else
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/ones.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <link.h>

#if TORCH_AT_LEAST(2, 9)
#include <c10/core/CachingDeviceAllocator.h>
#else
#include <c10/cuda/CUDACachingAllocator.h>
#endif

#include "autograd.h"
#include "gpu_runtime.h"
#include "memory.h"
#include "pinned.h"

namespace {

c10::DeviceIndex gpu_index;

#if TORCH_AT_LEAST(2, 9)
auto allocator_stats(c10::DeviceIndex gpu = gpu_index) {
  return c10::getDeviceAllocator(c10::kCUDA)->getDeviceStats(gpu);
}
void empty_cache() { c10::getDeviceAllocator(c10::kCUDA)->emptyCache(); }
void reset_peaks() { c10::getDeviceAllocator(c10::kCUDA)->resetPeakStats(gpu_index); }
#else
auto allocator_stats(c10::DeviceIndex gpu = gpu_index) { return c10::cuda::CUDACachingAllocator::getDeviceStats(gpu); }
void empty_cache() { c10::cuda::CUDACachingAllocator::emptyCache(); }
void reset_peaks() { c10::cuda::CUDACachingAllocator::resetPeakStats(gpu_index); }
#endif
// The place in a statistic of the sum over the small and the large pool.
constexpr size_t ALL_POOLS = 0;

// The allocator and the driver keep records on the host for each segment that is cached, and cuBLAS for each shape that
// it has seen. Counted, those would make a cache on the GPU a leak in the heap.
int ignore_records_of_cuda(dl_phdr_info *library, size_t, void *) {
  const char *slash = std::strrchr(library->dlpi_name, '/');
  std::string_view name = slash ? slash + 1 : library->dlpi_name;
  auto is_named = [name](const char *start) { return name.rfind(start, 0) == 0; };
  if (!is_named("libc10_cuda.so") && !is_named("libcuda.so") && !is_named("libcublasLt.so")) return 0;
  for (const auto *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++)
    if (part->p_type == PT_LOAD && (part->p_flags & PF_X))
      counter.ignore(library->dlpi_addr + part->p_vaddr, part->p_memsz);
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
  decltype(&tl_follow_gpu_blocks) follow;
  look_up(follow, "tl_follow_gpu_blocks");
  follow();
  count_pinned_tensors();
}

[[maybe_unused]] bool is_trial_block_reported() {
  int64_t counted[TL_LAYERS];
  counter.set_site(TL_NO_LINE);
  at::Tensor trial = at::ones({1}, at::Device(c10::kCUDA, gpu_index));
  counter.read(counted);
  counter.set_site(TL_UNCOUNTED);
  trial.reset();
  empty_cache();
  reset_peaks();
  return counted[TL_DEVICE_TENSOR] > 0;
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
    // 1 if the allocator reports its blocks, and 0 for cudaMallocAsync or with caching turned off.
    {"count_gpu_tensors",
     [](Stack &) -> IValue {
       dl_iterate_phdr(ignore_records_of_cuda, nullptr);
       // Freeing a pinned block records a CUDA event, and the forks that search for holders must never call CUDA.
       only_freeing_process = getpid();
       follow_blocks();
       return int64_t(is_trial_block_reported());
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
