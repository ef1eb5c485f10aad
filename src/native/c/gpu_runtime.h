// The little that we need of the CUDA runtime. It is the one that libtorch has loaded, and its
// functions are found by name, so that no toolkit is needed.
#pragma once
#include <dlfcn.h>

namespace {

class GpuRuntime {
 public:
  using Event = void *;

  bool is_attached() const { return synchronize_device; }

  void attach() {
    find(create_event, "cudaEventCreate");
    find(record_event, "cudaEventRecord");
    find(elapsed_ms, "cudaEventElapsedTime");
    find(allocate, "cudaMalloc");
    find(release, "cudaFree");
    find(take_error, "cudaGetLastError");
    find(error_text, "cudaGetErrorString");
    find(synchronize_device, "cudaDeviceSynchronize");
  }

  // A kernel's error often shows only here.
  void synchronize() const { check(synchronize_device()); }

  // Past the caching allocator, whose rounding depends on its settings.
  void hold(size_t bytes) {
    if (held) check(release(std::exchange(held, nullptr)));
    if (bytes > 0) check(allocate(&held, bytes));
  }

  // Marks this place in the default stream, on which all of a scenario's work runs.
  Event mark() {
    if (spare_events.empty()) check(create_event(&spare_events.emplace_back()));
    Event event = spare_events.back();
    spare_events.pop_back();
    check(record_event(event, nullptr));
    return event;
  }

  // After a `synchronize`. It takes both events back.
  int64_t ns_between(Event start, Event end) {
    float ms = 0;
    check(elapsed_ms(&ms, start, end));
    spare_events.insert(spare_events.end(), {start, end});
    return int64_t(double(ms) * 1e6);
  }

 private:
  int (*create_event)(Event *);
  int (*record_event)(Event, void *stream);
  int (*elapsed_ms)(float *, Event, Event);
  int (*allocate)(void **, size_t);
  int (*release)(void *);
  int (*take_error)();
  const char *(*error_text)(int);
  int (*synchronize_device)();
  std::vector<Event> spare_events;
  void *held;

  template <typename Pointer>
  static void find(Pointer &pointer, const char *name) {
    pointer = reinterpret_cast<Pointer>(dlsym(RTLD_DEFAULT, name));
    TORCH_CHECK(pointer, "this libtorch hides its CUDA runtime (", name, "); use a build that links it dynamically");
  }

  void check(int error) const {
    // Or libtorch would find it after its next launch.
    if (error != 0) take_error();
    TORCH_CHECK(error == 0, "CUDA error: ", error_text(error));
  }
} gpu_runtime;

}  // namespace
