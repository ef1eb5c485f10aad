// Tensor properties and indexing, which are not operators in the dispatcher.
#pragma once
#include <ATen/TensorIndexing.h>

namespace {

// An index is None, a bool, an int, a tensor, a string for `...`, or [start, stop, step].
std::vector<at::indexing::TensorIndex> to_indices(const IValue &list) {
  std::vector<at::indexing::TensorIndex> indices;
  indices.reserve(list.toListRef().size());
  for (const IValue &item : list.toListRef()) {
    if (item.isNone()) {
      indices.emplace_back(at::indexing::None);
    } else if (item.isBool()) {
      indices.emplace_back(item.toBool());
    } else if (item.isInt()) {
      indices.emplace_back(item.toInt());
    } else if (item.isTensor()) {
      indices.emplace_back(item.toTensor());
    } else if (item.isString()) {
      indices.emplace_back(at::indexing::Ellipsis);
    } else {
      auto bounds = item.toListRef();
      indices.emplace_back(at::indexing::Slice(bounds.at(0).toInt(), bounds.at(1).toInt(), bounds.at(2).toInt()));
    }
  }
  // `x[()]` is the whole tensor, as `x[...]` is, but libtorch refuses an empty list.
  if (indices.empty()) indices.emplace_back(at::indexing::Ellipsis);
  return indices;
}

const at::Tensor &self(Stack &in) { return in.at(0).toTensor(); }

const Functions tensor_functions = {
    {"get_item", [](Stack &in) -> IValue { return self(in).index(to_indices(in.at(1))); }},
    {"set_item",
     [](Stack &in) -> IValue {
       at::Tensor target = self(in);
       if (in.at(2).isTensor())
         target.index_put_(to_indices(in.at(1)), in.at(2).toTensor());
       else
         target.index_put_(to_indices(in.at(1)), in.at(2).toScalar());
       return {};
     }},
    {"same_tensor", [](Stack &in) -> IValue { return self(in); }},
    {"dtype", [](Stack &in) -> IValue { return int64_t(self(in).scalar_type()); }},
    {"layout", [](Stack &in) -> IValue { return int64_t(self(in).layout()); }},
    {"device", [](Stack &in) -> IValue { return self(in).device(); }},
    {"sizes", [](Stack &in) -> IValue { return self(in).sizes(); }},
    {"strides", [](Stack &in) -> IValue { return self(in).strides(); }},
    {"storage_offset", [](Stack &in) -> IValue { return self(in).storage_offset(); }},
    {"is_contiguous", [](Stack &in) -> IValue { return self(in).is_contiguous(in.at(1).toMemoryFormat()); }},
    {"data_ptr", [](Stack &in) -> IValue { return int64_t(self(in).data_ptr()); }},
    {"storage_bytes", [](Stack &in) -> IValue { return int64_t(self(in).has_storage() ? self(in).storage().nbytes() : 0); }},
    {"is_leaf", [](Stack &in) -> IValue { return self(in).is_leaf(); }},
    {"version", [](Stack &in) -> IValue { return int64_t(self(in)._version()); }},
    {"base", [](Stack &in) -> IValue { return self(in).is_view() ? at::Tensor(self(in)._base()) : at::Tensor(); }},
    {"data", [](Stack &in) -> IValue { return self(in).variable_data(); }},
    {"set_data",
     [](Stack &in) -> IValue {
       self(in).set_data(in.at(1).toTensor());
       return {};
     }},
};

}  // namespace
