// A state that goes from one request to the next, with its history. It is compiled without debug information.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>

static at::Tensor state;

__attribute__((noinline)) void advance(const at::Tensor &weight) {
  for (int token = 0; token < 5; token++) state = state.mm(weight).tanh();
}

int main(int, char **words) {
  at::set_num_threads(1);
  at::Tensor weight = at::randn({128, 128}).requires_grad_();
  state = at::zeros({8, 128});
  for (int request = 0; request < std::atoi(words[2]); request++) {
    state = state + at::randn({8, 128});
    advance(weight);
    if (words[1][0] != 'l') state = state.detach();
  }
}
