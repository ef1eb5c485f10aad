// Times every operator and backward node, nested ones included, through RecordFunction callbacks.
#pragma once
#include <ATen/record_function.h>

#include <atomic>
#include <chrono>
#include <mutex>

#include "gpu_runtime.h"

namespace {

struct KernelTime {
  int64_t calls, self_ns, total_ns, device_self_ns, device_total_ns;
};

// A call's stretch of the GPU's stream, which can be read only once the GPU has got past it.
struct DeviceSpan {
  GpuRuntime::Event start, end;
  KernelTime *time, *parent_time;
};

std::mutex kernel_times_lock;
std::map<std::pair<int64_t, std::string>, KernelTime> kernel_times;
std::vector<DeviceSpan> device_spans;
std::atomic<int64_t> profiled_line;
at::CallbackHandle profile_callbacks;

int64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

struct OpenKernel : at::ObserverContext {
  OpenKernel *parent;
  KernelTime *time;
  GpuRuntime::Event device_start;
  int64_t entered_ns, started_ns;
  int64_t children_ns = 0;
  // Our own callbacks' time inside this kernel, which is taken out of its figures.
  int64_t overhead_ns = 0;
};
thread_local OpenKernel *innermost_kernel;

std::unique_ptr<at::ObserverContext> begin_kernel(const at::RecordFunction &record) {
  int64_t entered_ns = now_ns();
  auto kernel = std::make_unique<OpenKernel>();
  {
    std::lock_guard<std::mutex> guard(kernel_times_lock);
    kernel->time = &kernel_times[{profiled_line, record.name()}];
    if (gpu_runtime.is_attached()) kernel->device_start = gpu_runtime.mark();
  }
  kernel->parent = std::exchange(innermost_kernel, kernel.get());
  kernel->entered_ns = entered_ns;
  kernel->started_ns = now_ns();
  return kernel;
}

void end_kernel(const at::RecordFunction &, at::ObserverContext *context) {
  int64_t ended_ns = now_ns();
  // Null if `begin_kernel` threw, for a CUDA error that the next synchronise will report.
  auto *kernel = static_cast<OpenKernel *>(context);
  if (!kernel) return;
  OpenKernel *parent = innermost_kernel = kernel->parent;
  int64_t total_ns = ended_ns - kernel->started_ns - kernel->overhead_ns;
  {
    std::lock_guard<std::mutex> guard(kernel_times_lock);
    kernel->time->calls++;
    kernel->time->self_ns += total_ns - kernel->children_ns;
    kernel->time->total_ns += total_ns;
    if (gpu_runtime.is_attached())
      device_spans.push_back({kernel->device_start, gpu_runtime.mark(), kernel->time, parent ? parent->time : nullptr});
  }
  if (parent) {
    parent->children_ns += total_ns;
    parent->overhead_ns += now_ns() - kernel->entered_ns - total_ns;
  }
}

const Functions profile_functions = {
    {"start_profile",
     [](Stack &) -> IValue {
       profile_callbacks = at::addGlobalCallback(at::RecordFunctionCallback(begin_kernel, end_kernel));
       return {};
     }},
    {"set_profiled_line",
     [](Stack &in) -> IValue {
       profiled_line = in.at(0).toInt();
       return {};
     }},
    {"collect_device_times",
     [](Stack &) -> IValue {
       gpu_runtime.synchronize();
       std::lock_guard<std::mutex> guard(kernel_times_lock);
       for (const DeviceSpan &span : std::exchange(device_spans, {})) {
         int64_t ns = gpu_runtime.ns_between(span.start, span.end);
         span.time->device_self_ns += ns;
         span.time->device_total_ns += ns;
         if (span.parent_time) span.parent_time->device_self_ns -= ns;
       }
       return {};
     }},
    // A list of (line, name, calls, self ns, total ns, and those two on the device).
    {"stop_profile",
     [](Stack &) -> IValue {
       at::removeCallback(profile_callbacks);
       std::lock_guard<std::mutex> guard(kernel_times_lock);
       Stack rows;
       for (const auto &[key, time] : std::exchange(kernel_times, {}))
         rows.push_back(c10::ivalue::Tuple::create(Stack{key.first, key.second, time.calls, time.self_ns, time.total_ns,
                                                         time.device_self_ns, time.device_total_ns}));
       return c10::ivalue::Tuple::create(std::move(rows));
     }},
};

}  // namespace
