// Process-wide state of libtorch: its operators, its build, its defaults and its warnings.
#pragma once
#include <ATen/Context.h>
#include <ATen/Version.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/Logging.h>

#include <cstdio>
#include <set>

#include "memory.h"

namespace {

// Python shows each warning once; libtorch alone would print it on every iteration.
struct WarnOnce : c10::WarningHandler {
  // A message may hold a value that differs each time.
  size_t max_warnings = 100;
  std::set<std::string> shown;

  void show(const std::string &message) {
    Uncounted ours;
    if (shown.size() < max_warnings && shown.insert(message).second)
      std::fprintf(stderr, "libtorch warns: %s\n", message.c_str());
  }
#if TORCH_AT_LEAST(2, 0)
  void process(const c10::Warning &warning) override { show(warning.msg()); }
  void install() { c10::WarningUtils::set_warning_handler(this); }
#else
  void process(const c10::SourceLocation &, const std::string &message, const bool) override { show(message); }
  void install() { c10::Warning::set_warning_handler(this); }
#endif
};

using at::Context;
const std::map<std::string, std::pair<bool (Context::*)() const, void (Context::*)(bool)>> backend_switches = {
    {"mkldnn", {&Context::userEnabledMkldnn, &Context::setUserEnabledMkldnn}},
    {"cudnn", {&Context::userEnabledCuDNN, &Context::setUserEnabledCuDNN}},
    {"cudnn_benchmark", {&Context::benchmarkCuDNN, &Context::setBenchmarkCuDNN}},
    {"cudnn_deterministic", {&Context::deterministicCuDNN, &Context::setDeterministicCuDNN}},
};

const Functions runtime_functions = {
    {"show_warnings",
     [](Stack &in) -> IValue {
       auto *handler = new WarnOnce;
       if (!in.at(0).toBool()) handler->max_warnings = 0;
       handler->install();
       // No error's stack is ever shown, and before 2.4 spelling one takes milliseconds.
       c10::SetStackTraceFetcher(std::function<std::string()>([] { return std::string(); }));
       return {};
     }},
    // The schemas of all overloads of one operator, such as "aten::add", as text.
    {"schemas",
     [](Stack &in) -> IValue {
       auto &dispatcher = c10::Dispatcher::singleton();
       static const auto names = dispatcher.getAllOpNames();
       Stack schemas;
       for (const c10::OperatorName &name : names) {
         if (name.name != in.at(0).toStringRef()) continue;
         if (auto op = dispatcher.findSchema(name)) schemas.push_back(c10::toString(op->schema()));
       }
       return c10::ivalue::Tuple::create(std::move(schemas));
     }},
    {"build_config", [](Stack &) -> IValue { return at::show_config(); }},
    {"default_dtype", [](Stack &) -> IValue { return int64_t(c10::get_default_dtype_as_scalartype()); }},
    {"set_default_dtype",
     [](Stack &in) -> IValue {
       c10::set_default_dtype(c10::scalarTypeToTypeMeta(in.at(0).toScalarType()));
       return {};
     }},
    {"backend_switch",
     [](Stack &in) -> IValue { return (at::globalContext().*backend_switches.at(in.at(0).toStringRef()).first)(); }},
    {"set_backend_switch",
     [](Stack &in) -> IValue {
       (at::globalContext().*backend_switches.at(in.at(0).toStringRef()).second)(in.at(1).toBool());
       return {};
     }},
    // (device, seed)
    {"new_generator",
     [](Stack &in) -> IValue {
       at::Generator generator = at::globalContext().defaultGenerator(in.at(0).toDevice()).clone();
       generator.set_current_seed(in.at(1).toInt());
       return generator;
     }},
    {"seed_generator",
     [](Stack &in) -> IValue {
       in.at(0).toGenerator().set_current_seed(in.at(1).toInt());
       return {};
     }},
};

}  // namespace
