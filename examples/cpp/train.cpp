// Trains a small classifier, and evaluates it after each step. With `leak`, the predictions are kept with their graphs.
//
//     train [clean|leak] [STEPS]
#include <torch/torch.h>

#include <cstdio>
#include <string>
#include <vector>

#include "../../clients/c/torchleak.h"

struct Net : torch::nn::Module {
  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(64, 128));
  torch::nn::Linear scores = register_module("scores", torch::nn::Linear(128, 10));

  torch::Tensor forward(const torch::Tensor &batch) {
    torch::Tensor features = hidden(batch).relu();
    return scores(features);
  }
};

std::vector<torch::Tensor> predictions;

void evaluate(Net &net, const torch::Tensor &batch, bool leaks) {
  torch::AutoGradMode records(leaks);
  if (!leaks) predictions.clear();
  predictions.push_back(net.forward(batch));
}

int main(int count, char **words) {
  bool leaks = count > 1 && std::string(words[1]) == "leak";
  int steps = count > 2 ? std::stoi(words[2]) : 500;
  torch::set_num_threads(1);
  Net net;
  torch::optim::Adam optimizer(net.parameters());
  torch::Tensor held_out = torch::randn({32, 64});
  for (int step = 0; step < steps; step++) {
    optimizer.zero_grad();
    torch::Tensor scores = net.forward(torch::randn({32, 64}));
    torch::nn::functional::cross_entropy(scores, torch::randint(10, {32}, torch::kLong)).backward();
    optimizer.step();
    evaluate(net, held_out, leaks);
    // Without this, each backward pass would count as an iteration.
    torchleak_step();
  }
  std::printf("kept %zu predictions\n", predictions.size());
}
