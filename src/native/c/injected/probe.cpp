// The probe for a Python process that has imported torch. `agent/probe.py` is the other side.
#include <ATen/Version.h>
#include <ATen/core/grad_mode.h>

#include "../functions.h"
#include "injected.h"

// The parts.
#include "../cycles.h"
#include "../gpu.h"
#include "../memory.h"
#include "../profile.h"
#include "calls.h"

namespace {

decltype(&tl_begin_operator) begin_operator;
decltype(&tl_end_operator) end_operator;
thread_local int operator_depth;

bool is_backward(const at::RecordFunction &record) {
  return record.scope() == at::RecordScope::BACKWARD_FUNCTION ||
         std::strncmp(record.name(), "autograd::engine", 16) == 0;
}

// What an operator calls is charged to it, as on the libtorch engine.
std::unique_ptr<at::ObserverContext> enter_operator(const at::RecordFunction &record) {
  if (operator_depth++ == 0) begin_operator(is_backward(record) ? "backward" : record.name());
  return nullptr;
}

void leave_operator(const at::RecordFunction &record, at::ObserverContext *) {
  if (--operator_depth > 0) return;
  auto is_recorded = [](const IValue &output) { return output.isTensor() && output.toTensor().requires_grad(); };
  if (is_backward(record)) return end_operator(c10::GradMode::is_enabled() ? TL_CREATES_GRAPH : TL_NO_ROLE);
  bool records =
      c10::GradMode::is_enabled() && std::any_of(record.outputs().begin(), record.outputs().end(), is_recorded);
  end_operator(records ? TL_RECORDS : TL_NO_ROLE);
}

#ifdef TL_WITH_CUDA
int64_t gpu_count;

// Of all GPUs together, as a watched program may use several. It waits for none of them.
int read_gpus(int64_t out[4]) try {
  Uncounted ours;
  int64_t allocated = out[0] = out[1] = out[2] = out[3] = 0;
  for (c10::DeviceIndex gpu = 0; gpu < gpu_count; gpu++) {
    auto stats = allocator_stats(gpu);
    allocated += stats.allocated_bytes[ALL_POOLS].current;
    out[0] += stats.reserved_bytes[ALL_POOLS].current;
    out[1] += stats.allocated_bytes[ALL_POOLS].peak;
    out[2] += stats.inactive_split_bytes[ALL_POOLS].current;
    out[3] += stats.num_alloc_retries;
  }
  reconcile(allocated);
  return true;
} catch (...) {
  return false;
}
#endif

const Functions python_functions = {
    {"build_config", [](Stack &) -> IValue { return at::show_config(); }},
    {"name_operators",
     [](Stack &) -> IValue {
       look_up(begin_operator, "tl_begin_operator");
       look_up(end_operator, "tl_end_operator");
       auto callback = at::RecordFunctionCallback(enter_operator, leave_operator).needsOutputs(true);
       at::addGlobalCallback(callback.scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
       return {};
     }},
    {"list_calls",
     [](Stack &) -> IValue {
       list_calls();
       return {};
     }},
    // Nanoseconds of the loop that `worker/timing.rs` describes.
    {"calibration_loop",
     [](Stack &in) -> IValue {
       volatile uint64_t lanes[] = {1, 2, 3, 4, 5, 6, 7, 8};
       int64_t rounds = in.at(0).toInt(), started = now_ns();
       while (rounds--)
         for (volatile uint64_t &lane : lanes) lane = (lane << 7 | lane >> 57) ^ (lane >> 3);
       return now_ns() - started;
     }},
#ifdef TL_WITH_CUDA
    // Before CUDA is initialised, since it must see every block.
    {"follow_gpu_blocks",
     [](Stack &) -> IValue {
       follow_blocks();
       return {};
     }},
    // After that, with the number of GPUs.
    {"read_gpus",
     [](Stack &in) -> IValue {
       decltype(&tl_read_gpu_with) read_with;
       look_up(read_with, "tl_read_gpu_with");
       dl_iterate_phdr(ignore_records_of_cuda, nullptr);
       gpu_count = in.at(0).toInt();
       read_with(read_gpus);
       return {};
     }},
    {"settle_autograd",
     [](Stack &) -> IValue {
       Uncounted ours;
       settle_autograd();
       return {};
     }},
#endif
};

void write_json(std::ostream &out, const IValue &value) {
  if (value.isInt()) {
    out << std::to_string(value.toInt());
  } else if (value.isString()) {
    out << json_text(value.toStringRef());
  } else if (value.isTuple()) {
    const char *separator = "";
    out << '[';
    for (const IValue &item : value.toTupleRef().elements()) write_json(out << std::exchange(separator, ","), item);
    out << ']';
  } else {
    out << "null";
  }
}

}  // namespace

extern "C" {

// The result as JSON, or `!` and a message. It is valid until this thread's next call.
const char *tl_call_by_name(const char *name, int64_t argument) {
  thread_local std::string answer;
  try {
    Function function = find_function(
        {&python_functions, &cycle_functions, &gpu_functions, &memory_functions, &profile_functions}, name);
    TORCH_CHECK(function, "this libtorch has no `", name, "`");
    Stack stack{argument};
    IValue result = function(stack);
    if (result.isNone()) return "null";
    std::ostringstream text;
    write_json(text, result);
    answer = text.str();
  } catch (const c10::Error &error) {
    answer = std::string("!") + error.what_without_backtrace();
  } catch (const std::exception &error) {
    answer = std::string("!") + error.what();
  } catch (...) {
    answer = "!libtorch threw an exception of an unknown type";
  }
  return answer.c_str();
}
}
