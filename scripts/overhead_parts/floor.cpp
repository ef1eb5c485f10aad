// The floor: mlp.toml and tiny.toml as bare ATen calls, with no modules and no optimizer object.
//
// It reads lines of "WORKLOAD COUNT SIZE", as loop.py does, and answers with the seconds of COUNT
// batches of SIZE steps. With `describe WORKLOAD STEPS` it prints what so many steps compute and call.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <ATen/record_function.h>

#include <chrono>
#include <iostream>
#include <map>

struct Mlp {
  std::vector<at::Tensor> params;
  at::Tensor x, labels, result;

  Mlp() {
    at::manual_seed(0);
    for (auto [in, out] : {std::pair{64, 128}, {128, 128}, {128, 10}}) {
      double bound = 1 / std::sqrt(in);
      params.push_back(at::empty({out, in}).uniform_(-bound, bound).requires_grad_());
      params.push_back(at::empty({out}).uniform_(-bound, bound).requires_grad_());
    }
    x = at::randn({32, 64});
    labels = at::randint(10, {32}, at::kLong);
  }

  void step() {
    for (at::Tensor &param : params) param.mutable_grad().reset();
    at::Tensor hidden = at::linear(x, params[0], params[1]);
    for (int layer : {2, 4}) {
      hidden = at::relu(hidden);
      hidden = at::linear(hidden, params[layer], params[layer + 1]);
    }
    result = at::cross_entropy_loss(hidden, labels);
    hidden.reset();
    result.backward();
    at::NoGradGuard no_grad;
    for (at::Tensor &param : params) param.add_(param.grad(), -0.001);
  }
};

struct Tiny {
  at::Tensor a, b, c, y, result;

  Tiny() {
    at::manual_seed(0);
    for (at::Tensor *input : {&a, &b, &c}) *input = at::randn({16});
  }

  void step() {
    y = a * b + c;
    y = at::relu(y);
    result = y.sum();
  }
};

template <typename Workload>
void time_batches(Workload &workload, int count, int size) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> seconds(count);
  for (double &batch : seconds) {
    auto started = Clock::now();
    for (int step = 0; step < size; step++) workload.step();
    batch = std::chrono::duration<double>(Clock::now() - started).count();
  }
  std::cout << "seconds";
  for (double batch : seconds) std::cout << ' ' << batch;
  std::cout << std::endl;
}

std::map<std::string, int> calls;

template <typename Workload>
void describe(int steps) {
  Workload workload;
  auto count = [](const at::RecordFunction &record) -> std::unique_ptr<at::ObserverContext> {
    calls[record.name()]++;
    return nullptr;
  };
  auto callback = at::addGlobalCallback(at::RecordFunctionCallback(count));
  for (int step = 0; step < steps; step++) workload.step();
  at::removeCallback(callback);
  std::cout << workload.result.item().toDouble() << '\n';
  for (const auto &[name, times] : calls) std::cout << name << '\t' << times << '\n';
}

int main(int argc, char **argv) {
  at::set_num_threads(1);
  std::cout.precision(17);
  if (argc == 4) {
    (std::string(argv[2]) == "mlp" ? describe<Mlp> : describe<Tiny>)(std::stoi(argv[3]));
    return 0;
  }
  Mlp mlp;
  Tiny tiny;
  std::string name;
  for (int count, size; std::cin >> name >> count >> size;)
    name == "mlp" ? time_batches(mlp, count, size) : time_batches(tiny, count, size);
}
