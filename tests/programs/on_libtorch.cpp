// A program on libtorch for each thing that `watch` should find in one. The first argument names it.
// It includes only the operators that it calls, which takes a third of the time to compile.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/ones.h>
#include <c10/core/GradMode.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <thread>

#include "torchleak.h"

constexpr int STEPS = 600;
at::Tensor weight;
std::vector<at::Tensor> kept;

static inline at::Tensor activate(const at::Tensor &input) {
  return input.mm(weight).relu();  // the layer
}

// Both calls are at the same depth, and only the second one's result is kept.
__attribute__((noinline)) void serve(bool records) {
  c10::AutoGradMode mode(records);
  at::Tensor input = at::ones({8, 64});
  at::Tensor dropped = input.sigmoid();
  at::Tensor stays = input.sigmoid();  // the second call
  kept.push_back(records ? activate(at::ones({1, 64})) : stays);  // the store
}

__attribute__((noinline)) void train(bool marks) {
  std::vector<at::Tensor> gradients;
  for (int step = 0; step < STEPS; step++) {
    activate(at::ones({8, 64})).sum().backward();
    gradients.push_back(weight.grad().clone());
    if (marks && step % 2) torchleak_step();
  }
}

// A set-up that grows, and then steps that begin with a short loop, have a long one, and now and then do more.
void nested_loops() {
  c10::NoGradGuard no_graph;
  for (int sample = 0; sample < 3000; sample++) kept.push_back(at::ones({64}));
  for (int step = 0; step < STEPS; step++, usleep(500)) {
    for (int sample = 0; sample < 4; sample++) kept[sample].neg();
    at::Tensor hidden = at::ones({64, 64}).sigmoid().neg();
    for (int layer = 0; layer < 12; layer++) hidden = hidden.mm(weight).tanh();
    if (step % 10 == 0) hidden.sum();
  }
}

// Exceptions, forks and cancelled threads, while it leaks and is searched.
void disturb() {
  int caught = 0, forked = 0;
  auto work = [](void *) -> void * {
    at::set_num_threads(1);
    for (;; pthread_testcancel()) at::ones({4}).neg();
  };
  for (int step = 0; step < 100; step++) {
    pthread_t worker;
    pthread_create(&worker, nullptr, work, nullptr);
    at::Tensor loss = activate(at::ones({1, 64})).sum();
    loss.backward();
    try {
      loss.backward();
    } catch (const c10::Error &) {
      caught++;
    }
    int status = 0;
    if (fork() == 0) _exit(std::map<int, std::string>{{1, std::string(100000, 'x')}}.size());
    forked += wait(&status) > 0 && WEXITSTATUS(status) == 1;
    pthread_cancel(worker);
    pthread_join(worker, nullptr);
    kept.push_back(at::ones({4096}));
  }
  std::printf("caught %d, forked %d, no other child %d\n", caught, forked, wait(nullptr) < 0);
}

// One block that grows, in a loop that another follows.
void two_phases() {
  std::string text;
  for (int step = 0; step < STEPS; step++, usleep(2000)) {
    at::ones({4});
    text = text + std::string(2000, 'x');
  }
  for (int step = 0; step < STEPS / 2; step++, usleep(2000)) at::ones({4}).neg();
}

// Nothing but a byte, or a block on some steps only, as a cache would gain.
void lose_blocks(bool is_tiny) {
  for (int step = 0; step < (is_tiny ? 1000000 : 2000); step++, torchleak_step())
    if (is_tiny || step % 2) *new volatile char[is_tiny ? 1 : 16384] = 1;
}

void remember_in_thread() {
  thread_local std::vector<at::Tensor> own;
  for (int step = 0; step < STEPS; step++, usleep(500)) own.push_back(at::ones({1000}));
}

void convolve_new_shapes() {
  at::Tensor kernel = at::ones({8, 8, 3, 3});
  for (int step = 0; step < STEPS; step++, torchleak_step())
    at::conv2d(at::ones({2, 8, 20 + step % 25, 20 + step / 25}), kernel);
}

int main(int, char **words) {
  std::string name = words[1];
  at::set_num_threads(1);
  weight = at::ones({64, 64}).requires_grad_();
  if (name == "train" || name == "marked") train(name == "marked");
  if (name == "nested") nested_loops();
  if (name == "phases") two_phases();
  if (name == "tiny" || name == "odd") lose_blocks(name == "tiny");
  if (name == "thread") std::thread(remember_in_thread).join();
  if (name == "shapes") convolve_new_shapes();
  if (name == "disturb") disturb();
  for (int step = 0; step < STEPS && (name == "graph" || name == "plain"); step++, usleep(500)) serve(name == "graph");
  for (int step = 0; step < STEPS && name == "lost"; step++, usleep(500)) *new at::Tensor = at::ones({1000});  // the loss
}
