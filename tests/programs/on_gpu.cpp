// A native program on a GPU.
//
//     on_gpu serve|train clean|leak
#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>
#include <unistd.h>

std::vector<at::Tensor> kept;

at::Tensor predict(const at::Tensor &weight) { return at::ones({256}, at::kCUDA).mul(weight).sigmoid(); }

int main(int, char **words) {
  bool trains = words[1][0] == 't', leaks = words[2][0] == 'l';
  at::Tensor weight = at::ones({256}, at::kCUDA).requires_grad_(trains);
  for (int step = 0; step < 500; step++, usleep(2000)) {
    if (trains) predict(weight).sum().backward();
    if (!leaks) kept.clear();
    kept.push_back(predict(weight));
  }
}
