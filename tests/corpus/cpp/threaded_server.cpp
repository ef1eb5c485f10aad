// Four threads answer requests, and remember the answers in one map.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <atomic>
#include <mutex>
#include <thread>
#include <unordered_map>

struct Server {
  at::Tensor weight = at::randn({256, 256});
  std::mutex lock;
  std::unordered_map<int, at::Tensor> answers;

  at::Tensor infer(const at::Tensor &input) { return input.mm(weight).softmax(1); }

  void handle(int session) {
    at::Tensor answer = infer(at::randn({16, 256}));
    std::lock_guard<std::mutex> guard(lock);
    answers[session] = answer;
  }
};

int main(int, char **words) {
  bool leaks = words[1][0] == 'l';
  Server server;
  std::atomic<int> next = 0;
  std::vector<std::jthread> workers;
  for (int worker = 0; worker < 4; worker++)
    workers.emplace_back([&] {
      at::set_num_threads(1);
      for (int request; (request = next++) < std::atoi(words[2]);) server.handle(leaks ? request : request % 2);
    });
}
