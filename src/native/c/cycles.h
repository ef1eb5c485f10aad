// Experiments on autograd's graph, in a worker that is started for them. They show whether nodes outlive every
// variable, and what must be taken from those nodes to free them.
#pragma once
#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>

#include <mutex>

#include "memory.h"

namespace {

// Which of these owns a node depends on the version.
template <class T>
std::weak_ptr<T> weaken(const std::shared_ptr<T> &node) {
  return node;
}
template <class T>
c10::weak_intrusive_ptr<T> weaken(const c10::intrusive_ptr<T> &node) {
  return c10::weak_intrusive_ptr<T>(node);
}

struct FollowedNode {
  decltype(weaken(std::declval<at::Tensor>().grad_fn())) node;
  int64_t site;
  bool is_in_place;
  // A custom Function gives its node to the tensor only after the write.
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
};

std::mutex followed_lock;
std::vector<FollowedNode> followed_nodes;

void follow_results(const at::RecordFunction &record, at::ObserverContext *) {
  Uncounted ours;
  bool is_in_place = std::string_view(record.name()).back() == '_';
  for (const IValue &output : record.outputs()) {
    if (!output.isTensor() || !output.toTensor().requires_grad()) continue;
    // Asking a view for its node may make one, or fail. A write to a view is recorded on its base.
    const at::Tensor &result = output.toTensor();
    at::Tensor written = result.is_view() ? at::Tensor(result._base()) : result;
    auto *meta = torch::autograd::impl::get_autograd_meta(written);
    if (!meta || !meta->grad_fn_ || (result.is_view() && !is_in_place)) continue;
    int was_paused = counter.pause(0);
    int64_t site = counter.site();
    counter.pause(was_paused);
    std::lock_guard<std::mutex> guard(followed_lock);
    if (followed_nodes.size() == followed_nodes.capacity()) {
      auto is_gone = [](const FollowedNode &followed) { return followed.node.expired(); };
      followed_nodes.erase(std::remove_if(followed_nodes.begin(), followed_nodes.end(), is_gone), followed_nodes.end());
    }
    decltype(FollowedNode::tensor) tensor(written.getIntrusivePtr());
    followed_nodes.push_back({weaken(meta->grad_fn_), site, is_in_place, tensor});
  }
}

// The site of the first node that is left and for which `visit` is true, or 0.
template <class Visit>
int64_t visit_survivors(Visit visit) {
  int64_t site = 0;
  for (const FollowedNode &followed : std::vector(followed_nodes))
    if (auto node = followed.node.lock(); node && visit(*node, followed) && !site) site = followed.site;
  return site;
}

const Functions cycle_functions = {
    {"follow_nodes",
     [](Stack &) -> IValue {
       auto callback = at::RecordFunctionCallback(nullptr, follow_results).needsOutputs(true);
       at::addGlobalCallback(callback.scopes({at::RecordScope::FUNCTION}));
       return {};
     }},
    {"count_nodes",
     [](Stack &) -> IValue {
       auto is_alive = [](const FollowedNode &followed) { return !followed.node.expired(); };
       return int64_t(std::count_if(followed_nodes.begin(), followed_nodes.end(), is_alive));
     }},
    // Returns the site of a node that had one.
    {"remove_hooks",
     [](Stack &) -> IValue {
       return visit_survivors([](torch::autograd::Node &node, const FollowedNode &) {
         bool has_hooks = !node.pre_hooks().empty() || !node.post_hooks().empty();
         node.pre_hooks().clear();
         node.post_hooks().clear();
#if TORCH_AT_LEAST(2, 0)
         has_hooks |= !node.tensor_pre_hooks().empty();
         node.tensor_pre_hooks().clear();
#endif
         return has_hooks;
       });
     }},
    // Returns the site of an in-place write among them.
    {"release_saved_tensors",
     [](Stack &) -> IValue {
       int64_t site =
           visit_survivors([](torch::autograd::Node &, const FollowedNode &followed) { return followed.is_in_place; });
       visit_survivors([](torch::autograd::Node &node, const FollowedNode &followed) {
         at::Tensor written(followed.tensor.lock());
         auto *meta = written.defined() ? torch::autograd::impl::get_autograd_meta(written) : nullptr;
         if (auto latest = meta ? meta->grad_fn_ : nullptr) latest->release_variables();
         return node.release_variables(), false;
       });
       return site;
     }},
};

}  // namespace
