// Runs a TorchScript module on batches that it puts together itself.
#include <ATen/Parallel.h>
#include <torch/script.h>

#include <list>

at::Tensor collate(const std::vector<at::Tensor> &dataset, int step) {
  std::vector<at::Tensor> samples;
  for (int at = 0; at < 16; at++) samples.push_back(dataset[(step + at) % dataset.size()] * 0.5);
  return at::stack(samples);
}

int main(int, char **words) {
  at::set_num_threads(1);
  std::vector<at::Tensor> dataset;
  for (int sample = 0; sample < 300; sample++) dataset.push_back(at::randn({256}));
  torch::jit::Module module("Net");
  module.register_parameter("weight", at::randn({256, 256}), false);
  module.define("def forward(self, x):\n  return torch.softmax(torch.mm(x, self.weight), 1)\n");
  std::list<at::Tensor> seen;
  for (int step = 0; step < std::atoi(words[2]); step++) {
    seen.push_back(collate(dataset, step));
    module.forward({seen.back()});
    if (words[1][0] != 'l') seen.clear();
  }
}
