// What every part of a probe builds on. A part is a table of named functions over IValues.
#pragma once
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <torch/version.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#define TORCH_AT_LEAST(major, minor) (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major) * 100 + (minor))

namespace {

using c10::IValue;
using Stack = std::vector<IValue>;
using Function = IValue (*)(Stack &);
using Functions = std::map<std::string, Function>;

Function find_function(std::initializer_list<const Functions *> parts, const std::string &name) {
  for (const Functions *part : parts)
    if (auto found = part->find(name); found != part->end()) return found->second;
  return nullptr;
}

}  // namespace
