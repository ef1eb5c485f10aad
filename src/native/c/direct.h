// Calls an operator as C++ and Python do: through its function in `at::_ops`, with no stack of
// IValues. That spares a copy of each argument, and the code that unpacks it.
//
// Including every operator's header would double the build, so a function is looked up by its
// mangled name. That name ends in its parameters' types, and the ending is taken from a model, an
// operator with the same parameters. So a function that is found has the type that it is called with.
#pragma once
#include <ATen/core/function_schema.h>
#include <ATen/ops/add_ops.h>
#include <ATen/ops/addcmul_ops.h>
#include <ATen/ops/cross_entropy_loss_ops.h>
#include <ATen/ops/linear_ops.h>
#include <ATen/ops/mse_loss_ops.h>
#include <ATen/ops/mul_ops.h>
#include <ATen/ops/relu_ops.h>
#include <ATen/ops/softmax_ops.h>
#include <ATen/ops/sum_ops.h>
#include <ATen/ops/transpose_ops.h>
#include <ATen/ops/unsqueeze_ops.h>
#include <dlfcn.h>

#include "wire.h"

namespace {

// No model takes a list, so each parameter has one wire.
using DirectCall = at::Tensor (*)(void *function, const Wire *, const c10::Argument *);

struct Direct {
  DirectCall call;
  void *function;
};

// One copy for each type, which all the models share.
template <typename T>
[[gnu::noinline]] T value_of(const Wire &wire, const c10::Argument &parameter) {
  if (wire.tag == Wire::Default) return parameter.default_value().value().to<T>();
  return WireReader{&wire, &wire + 1}.read().to<T>();
}

template <typename T>
struct Unboxed {
  T value;
  Unboxed(const Wire &wire, const c10::Argument &parameter) : value(value_of<T>(wire, parameter)) {}
  T &get() { return value; }
};

template <>
struct Unboxed<at::Tensor> {
  c10::optional<at::Tensor> made;
  const at::Tensor *tensor;
  [[gnu::always_inline]] Unboxed(const Wire &wire, const c10::Argument &parameter) {
    if (C10_UNLIKELY(wire.tag != Wire::Tensor)) made.emplace(value_of<at::Tensor>(wire, parameter));
    tensor = made ? &*made : static_cast<const at::Tensor *>(wire.first.pointer);
  }
  // An in-place operator changes the tensor, never the handle. `Tensor::add_` makes the same cast.
  at::Tensor &get() { return *const_cast<at::Tensor *>(tensor); }
};

template <typename Result, typename... Parameters, size_t... At>
DirectCall direct_call(std::index_sequence<At...>) {
  return [](void *function, const Wire *wires, const c10::Argument *parameters) -> at::Tensor {
    auto typed = reinterpret_cast<Result (*)(Parameters...)>(function);
    return typed(Unboxed<std::decay_t<Parameters>>(wires[At], parameters[At]).get()...);
  };
}

struct Model {
  void *function;
  DirectCall call;
  size_t parameter_count;
  // A mangled name leaves out the result's type.
  bool returns_reference;
  const char *known_ending = nullptr;

  template <typename Result, typename... Parameters>
  Model(Result (*model)(Parameters...))
      : function(reinterpret_cast<void *>(model)),
        call(direct_call<Result, Parameters...>(std::index_sequence_for<Parameters...>())),
        parameter_count(sizeof...(Parameters)),
        returns_reference(std::is_reference_v<Result>) {}

  // On demand, since `dladdr` reads through all of libtorch's symbols.
  const char *ending() {
    if (Dl_info info; !known_ending && dladdr(function, &info) && info.dli_sname)
      known_ending = std::strstr(info.dli_sname, "4callE");
    return known_ending;
  }
};

// In a function of its own, since `at::_ops::std` hides the standard library wherever that namespace is used.
auto &models() {
  using namespace at::_ops;
  static Model all[] = {
      relu::call,         relu_::call,       mul_Tensor::call,    mul__Tensor::call, mul_Scalar::call,
      mul__Scalar::call,  add_Tensor::call,  add__Tensor::call,   addcmul::call,     addcmul_::call,
      sum::call,          unsqueeze::call,   transpose_int::call, softmax_int::call, linear::call,
      mse_loss::call,     cross_entropy_loss::call,
  };
  return all;
}

// Its `call` is null where no model fits.
Direct find_direct(const c10::FunctionSchema &schema) {
  if (schema.returns().size() != 1 || schema.returns()[0].type()->kind() != c10::TypeKind::TensorType) return {};
  const c10::AliasInfo *alias = schema.returns()[0].alias_info();
  std::string name = schema.name().substr(schema.name().rfind(':') + 1);
  if (!schema.overload_name().empty()) name += "_" + schema.overload_name();
  std::string start = "_ZN2at4_ops" + std::to_string(name.size()) + name;

  for (Model &model : models()) {
    if (model.parameter_count != schema.arguments().size()) continue;
    if (model.returns_reference != (alias && alias->isWrite()) || !model.ending()) continue;
    if (void *function = dlsym(RTLD_DEFAULT, (start + model.ending()).c_str())) return {model.call, function};
  }
  return {};
}

}  // namespace
