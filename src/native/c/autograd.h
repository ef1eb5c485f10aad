// Backward passes, gradients and the modes that govern them.
#pragma once
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include <list>

// Declared here because <ATen/autocast_mode.h> includes every operator, which doubles the build.
namespace at::autocast {
TORCH_API void clear_cache();
TORCH_API int increment_nesting();
TORCH_API int decrement_nesting();
#if TORCH_AT_LEAST(2, 4)
TORCH_API bool is_autocast_enabled(DeviceType);
TORCH_API void set_autocast_enabled(DeviceType, bool);
TORCH_API ScalarType get_autocast_dtype(DeviceType);
TORCH_API void set_autocast_dtype(DeviceType, ScalarType);
#else
TORCH_API bool is_cpu_enabled();
TORCH_API void set_cpu_enabled(bool);
TORCH_API ScalarType get_autocast_cpu_dtype();
TORCH_API void set_autocast_cpu_dtype(ScalarType);
TORCH_API bool is_enabled();
TORCH_API void set_enabled(bool);
TORCH_API ScalarType get_autocast_gpu_dtype();
TORCH_API void set_autocast_gpu_dtype(ScalarType);
#endif
}  // namespace at::autocast

namespace {

struct Autocast {
  at::DeviceType device;
  bool enabled;
  at::ScalarType dtype;

  // Takes effect, and returns the state it replaced.
  Autocast apply() const {
    using namespace at::autocast;
#if TORCH_AT_LEAST(2, 4)
    Autocast old{device, is_autocast_enabled(device), get_autocast_dtype(device)};
    set_autocast_dtype(device, dtype);
    set_autocast_enabled(device, enabled);
#else
    bool is_cpu = device == at::kCPU;
    Autocast old{device, is_cpu ? is_cpu_enabled() : is_enabled(),
                 is_cpu ? get_autocast_cpu_dtype() : get_autocast_gpu_dtype()};
    (is_cpu ? set_autocast_cpu_dtype : set_autocast_gpu_dtype)(dtype);
    (is_cpu ? set_cpu_enabled : set_enabled)(enabled);
#endif
    return old;
  }
};

std::list<Autocast> outer_autocasts;
std::list<c10::InferenceMode> inference_modes;
// Since the GPU last settled.
bool has_differentiated;

// Keeps a graph node alive, as the Python object for `tensor.grad_fn` does.
struct HeldNode : torch::CustomClassHolder {
  std::decay_t<decltype(std::declval<at::Tensor>().grad_fn())> node;
};

// None becomes an undefined tensor.
std::vector<at::Tensor> to_tensors(const IValue &list) {
  std::vector<at::Tensor> tensors;
  for (const IValue &item : list.toListRef()) tensors.push_back(item.isNone() ? at::Tensor() : item.toTensor());
  return tensors;
}

const Functions autograd_functions = {
    // (tensors, gradients, inputs, retain_graph, create_graph)
    {"backward",
     [](Stack &in) -> IValue {
       has_differentiated = true;
       torch::autograd::backward(to_tensors(in.at(0)), to_tensors(in.at(1)), in.at(3).toBool(), in.at(4).toBool(),
                                 to_tensors(in.at(2)));
       return {};
     }},
    // (scalar, retain_graph, create_graph)
    {"backward_from",
     [](Stack &in) -> IValue {
       has_differentiated = true;
       torch::autograd::backward({in.at(0).toTensor()}, {}, in.at(1).toBool(), in.at(2).toBool());
       return {};
     }},
    // (outputs, inputs, gradients, retain_graph, create_graph, allow_unused)
    {"gradients",
     [](Stack &in) -> IValue {
       has_differentiated = true;
       auto gradients = torch::autograd::grad(to_tensors(in.at(0)), to_tensors(in.at(1)), to_tensors(in.at(2)),
                                              in.at(3).toBool(), in.at(4).toBool(), in.at(5).toBool());
       return c10::ivalue::Tuple::create(Stack(gradients.begin(), gradients.end()));
     }},
    {"set_grad",
     [](Stack &in) -> IValue {
       in.at(0).toTensor().mutable_grad() = in.at(1).toTensor();
       return {};
     }},
    // None, or (name, node).
    {"grad_fn",
     [](Stack &in) -> IValue {
       auto held = c10::make_intrusive<HeldNode>();
       held->node = in.at(0).toTensor().grad_fn();
       if (!held->node) return {};
       return c10::ivalue::Tuple::create(Stack{held->node->name(), IValue::make_capsule(held)});
     }},
    {"set_requires_grad", [](Stack &in) -> IValue { return in.at(0).toTensor().requires_grad_(in.at(1).toBool()); }},
    {"is_grad_enabled", [](Stack &) -> IValue { return c10::GradMode::is_enabled(); }},
    // Returns the mode that it replaced.
    {"set_grad_enabled",
     [](Stack &in) -> IValue {
       bool was_enabled = c10::GradMode::is_enabled();
       c10::GradMode::set_enabled(in.at(0).toBool());
       return was_enabled;
     }},
    {"is_inference_mode_enabled", [](Stack &) -> IValue { return c10::InferenceMode::is_enabled(); }},
    {"enter_inference_mode",
     [](Stack &in) -> IValue {
       inference_modes.emplace_back(in.at(0).toBool());
       return {};
     }},
    {"exit_inference_mode",
     [](Stack &) -> IValue {
       TORCH_CHECK(!inference_modes.empty(), "inference mode was left without being entered");
       inference_modes.pop_back();
       return {};
     }},
    // (whether it concerns the CPU, enabled, dtype)
    {"enter_autocast",
     [](Stack &in) -> IValue {
       auto device = in.at(0).toBool() ? at::kCPU : at::kCUDA;
       outer_autocasts.push_back(Autocast{device, in.at(1).toBool(), in.at(2).toScalarType()}.apply());
       at::autocast::increment_nesting();
       return {};
     }},
    {"exit_autocast",
     [](Stack &) -> IValue {
       TORCH_CHECK(!outer_autocasts.empty(), "autocast was left without being entered");
       if (at::autocast::decrement_nesting() == 0) at::autocast::clear_cache();
       outer_autocasts.back().apply();
       outer_autocasts.pop_back();
       return {};
     }},
};

}  // namespace
