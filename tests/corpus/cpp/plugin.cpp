// A library with a C interface, which host.c loads. Its caller has to release each result.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>

extern "C" void *predict() {
  static at::Tensor weight = (at::set_num_threads(1), at::randn({256, 64}));
  return new at::Tensor(at::randn({32, 256}).mm(weight));
}

extern "C" void release(void *result) { delete static_cast<at::Tensor *>(result); }
