// The structures that cross between Rust and C++. `wire.rs` and `probe.rs` mirror them.
#pragma once
#include <cstdint>

// A list is one Wire that holds its length, followed by its items.
struct Wire {
  enum Tag : uint32_t {
    Default, None, Bool, Int, Float, Complex, Text, Tensor, Device, Object,
    Bools, Ints, Floats, Scalars, Tensors, OptionalTensors, List,
  } tag;
  union Word {
    int64_t integer;
    double real;
    const void *pointer;
  } first, second;
  // For a number: it is to be a tensor that promotes as a Python number does.
  bool as_tensor = false;
};
using WireSink = void (*)(void *context, const Wire *);

struct CallResult {
  // The result's `TensorImpl`, if that is one defined tensor.
  void *tensor;
  // If not, the last value written is the message.
  bool succeeded;
};
