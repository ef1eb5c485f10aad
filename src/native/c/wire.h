// IValues as plain structs, for crossing between Rust and C++.
#pragma once
#include <ATen/ScalarOps.h>

#include "wire_types.h"

namespace {

struct WireReader {
  const Wire *next, *end;

  bool done() const { return next == end; }
  bool skip_default() { return next->tag == Wire::Default && ++next; }
  // Most arguments are tensors, so they get a short way.
  const at::Tensor *take_tensor() {
    return next->tag == Wire::Tensor ? static_cast<const at::Tensor *>(next++->first.pointer) : nullptr;
  }

  IValue read() {
    TORCH_CHECK(!done(), "a list is shorter than its stated length");
    const Wire &wire = *next++;
    return wire.as_tensor ? at::native::wrapped_scalar_tensor(read_plain(wire).toScalar()) : read_plain(wire);
  }

  IValue read_plain(const Wire &wire) {
    int64_t integer = wire.first.integer;
    switch (wire.tag) {
      case Wire::Bool: return integer != 0;
      case Wire::Int: return integer;
      case Wire::Float: return wire.first.real;
      case Wire::Complex: return c10::complex<double>(wire.first.real, wire.second.real);
      case Wire::Text: return std::string(static_cast<const char *>(wire.first.pointer), wire.second.integer);
      case Wire::Tensor: return *static_cast<const at::Tensor *>(wire.first.pointer);
      case Wire::Device: return c10::Device(c10::DeviceType(integer), c10::DeviceIndex(wire.second.integer));
      case Wire::Object: return *static_cast<const IValue *>(wire.first.pointer);
      case Wire::Bools: return read_list(integer, c10::BoolType::get());
      case Wire::Ints: return read_list(integer, c10::IntType::get());
      case Wire::Floats: return read_list(integer, c10::FloatType::get());
      case Wire::Scalars: return read_list(integer, c10::NumberType::get());
      case Wire::Tensors: return read_list(integer, c10::TensorType::get());
      case Wire::OptionalTensors: return read_list(integer, c10::OptionalType::ofTensor());
      case Wire::List: return read_list(integer, c10::AnyType::get());
      default: return {};
    }
  }

  IValue read_list(int64_t length, c10::TypePtr item_type) {
    c10::impl::GenericList list(std::move(item_type));
    list.reserve(length);
    for (int64_t item = 0; item < length; item++) list.push_back(read());
    return list;
  }
};

// The Rust side keeps this pointer, and lends us its address as that of an `at::Tensor`.
static_assert(sizeof(at::Tensor) == sizeof(c10::TensorImpl *));
c10::TensorImpl *hand_over(at::Tensor &&tensor) {
  return tensor.defined() ? tensor.unsafeReleaseTensorImpl() : nullptr;
}

// The Rust side owns the tensors and objects that are written from then on.
struct WireWriter {
  WireSink sink;
  void *context;

  void write(IValue &&value) const {
    if (!value.isTensor()) return write_other(std::move(value));
    Wire wire{Wire::Tensor, {0}, {0}};
    wire.first.pointer = hand_over(std::move(value).toTensor());
    sink(context, &wire);
  }

  void write_other(IValue value) const {
    Wire wire{Wire::None, {0}, {0}};
    if (value.isBool()) {
      wire = {Wire::Bool, {value.toBool()}, {0}};
    } else if (value.isInt()) {
      wire = {Wire::Int, {value.toInt()}, {0}};
    } else if (value.isDouble()) {
      wire.tag = Wire::Float;
      wire.first.real = value.toDouble();
    } else if (value.isComplexDouble()) {
      wire.tag = Wire::Complex;
      wire.first.real = value.toComplexDouble().real();
      wire.second.real = value.toComplexDouble().imag();
    } else if (value.isString()) {
      wire = {Wire::Text, {0}, {int64_t(value.toStringRef().size())}};
      wire.first.pointer = value.toStringRef().data();
    } else if (value.isDevice()) {
      wire = {Wire::Device, {int64_t(value.toDevice().type())}, {value.toDevice().index()}};
    } else if (value.isList()) {
      return write_list(value.toListRef());
    } else if (value.isTuple()) {
      return write_list(value.toTupleRef().elements().asArrayRef());
    } else if (!value.isNone()) {
      wire.tag = Wire::Object;
      wire.first.pointer = new IValue(std::move(value));
    }
    sink(context, &wire);
  }

  void write_list(c10::ArrayRef<IValue> items) const {
    Wire wire{Wire::List, {int64_t(items.size())}, {0}};
    sink(context, &wire);
    for (const IValue &item : items) write(IValue(item));
  }
};

}  // namespace
