// The probe: what torchleak needs from libtorch and tch cannot give on every version.
//
// It has one way in. `tl_find` resolves an ATen operator, or one of the named functions that the
// parts below register, and `tl_call` runs either. `probe.rs` is the other side.
// The parts form one translation unit because parsing libtorch's headers dominates the build.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "functions.h"

// The parts.
#include "autograd.h"
#include "cycles.h"
#include "direct.h"
#include "gpu.h"
#include "memory.h"
#include "profile.h"
#include "runtime.h"
#include "tensors.h"
#include "wire.h"

namespace {

struct Callable {
  Direct direct;
  Function function;
  c10::optional<c10::OperatorHandle> op;
  bool is_factory;
  // The schema's, kept at hand.
  c10::ArrayRef<c10::Argument> parameters = op ? op->schema().arguments() : c10::ArrayRef<c10::Argument>();
};

// PyTorch runs `zeros`, `randn_like` and their kind below autograd, so filling them is no in-place change.
bool is_factory(const c10::FunctionSchema &schema) {
  auto is_tensor = [](const c10::Argument &argument) { return argument.type()->kind() == c10::TypeKind::TensorType; };
  bool takes_tensors = std::any_of(schema.arguments().begin(), schema.arguments().end(), is_tensor);
  return schema.argumentIndexWithName("pin_memory") &&
         (!takes_tensors || schema.name().find("_like") != std::string::npos);
}

// A result that is one tensor is returned. Any other is written.
[[gnu::noinline]] at::Tensor call_boxed(const Callable &callable, WireReader arguments, const WireWriter &results) {
  // Reused, to spare an allocation per call.
  thread_local Stack stack;
  struct Clear {
    ~Clear() { stack.clear(); }
  } on_return;
  while (!arguments.done()) {
    if (const at::Tensor *tensor = arguments.take_tensor())
      stack.emplace_back(*tensor);
    else if (callable.op && arguments.skip_default())
      stack.push_back(callable.parameters.at(stack.size()).default_value().value());
    else
      stack.push_back(arguments.read());
  }
  if (!callable.op) {
    results.write(callable.function(stack));
    return {};
  }
  TORCH_CHECK(stack.size() == callable.parameters.size(), "wrong number of arguments");
  c10::optional<at::AutoDispatchBelowADInplaceOrView> below_autograd;
  if (callable.is_factory) below_autograd.emplace();
  callable.op->callBoxed(&stack);
  if (stack.size() == 1 && stack[0].isTensor()) return std::move(stack[0]).toTensor();
  for (IValue &result : stack) results.write(std::move(result));
  return {};
}

}  // namespace

extern "C" {

// `name` is "aten::add.Tensor" or a function's name. Null if there is none. Never freed.
const void *tl_find(const char *name) try {
  auto parts = {&autograd_functions, &cycle_functions,   &gpu_functions,   &memory_functions,
                &profile_functions,  &runtime_functions, &tensor_functions};
  if (Function function = find_function(parts, name)) return new Callable{{}, function, c10::nullopt, false};
  const char *dot = std::strchr(name, '.');
  c10::OperatorName full(dot ? std::string(name, dot) : name, dot ? dot + 1 : "");
  auto op = c10::Dispatcher::singleton().findSchema(full);
  if (!op) return nullptr;
  const c10::FunctionSchema &schema = op->schema();
  return new Callable{find_direct(schema), nullptr, op, is_factory(schema)};
} catch (...) {
  return nullptr;
}

CallResult tl_call(const void *found, const Wire *arguments, size_t count, WireSink sink, void *context) {
  const Callable &callable = *static_cast<const Callable *>(found);
  WireWriter results{sink, context};
  try {
    if (auto [call, function] = callable.direct; call && count == callable.parameters.size())
      return {hand_over(call(function, arguments, callable.parameters.data())), true};
    return {hand_over(call_boxed(callable, {arguments, arguments + count}, results)), true};
  } catch (const c10::Error &error) {
    results.write(error.what_without_backtrace());
  } catch (const std::exception &error) {
    results.write(error.what());
  } catch (...) {
    results.write("libtorch threw an exception of an unknown type");
  }
  return {nullptr, false};
}

// What happens to every tensor or every parameter has a short way. An exception must not unwind into Rust, and these
// have no way to report one, so they give the answer for a tensor that takes no part in autograd.
bool tl_requires_grad(const at::Tensor *tensor) try { return tensor->requires_grad(); } catch (...) { return false; }
c10::TensorImpl *tl_grad(const at::Tensor *tensor) try { return hand_over(at::Tensor(tensor->grad())); } catch (...) {
  return nullptr;
}
void tl_clear_grad(const at::Tensor *tensor) try { tensor->mutable_grad().reset(); } catch (...) {}

// A destructor that throws ends the process before any handler.
void tl_free_tensor(at::Tensor *tensor) noexcept { tensor->~Tensor(); }
void tl_free_object(void *object) noexcept { delete static_cast<IValue *>(object); }
}
