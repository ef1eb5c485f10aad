// Lists the operators that a program calls, with their arguments and their time. `calls.rs` reads the list.
//
// Only the outermost operator counts, since what that calls may differ in another release. A backward node's time goes
// to the call that made the node.
#pragma once
#include <ATen/SequenceNumber.h>
#include <ATen/core/function_schema.h>
#include <c10/core/DynamicCast.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <unordered_map>

#include "../profile.h"

namespace {

struct ListedCall {
  std::string schema_and_arguments;
  int64_t ns, backward_ns;
};

struct CallList {
  // Beyond so many distinct calls, a new one is added to the latest of its operator.
  static constexpr size_t MAX_CALLS = 50000, MAX_NODES = 1 << 16;
  // The program may be killed, so the list is saved often, in at most one part in this many of the time.
  static constexpr int64_t PARTS_PER_SAVE = 20, MIN_NS_BETWEEN_SAVES = 20000000;

  std::mutex lock;
  std::unordered_map<std::string, ListedCall> calls;
  std::unordered_map<std::string, ListedCall *> latest;
  std::vector<std::pair<int64_t, ListedCall *>> node_makers{MAX_NODES};
  std::string path;
  int64_t save_at_ns = 0;

  void save() {
    int64_t started = now_ns();
    std::ofstream file(path + ".partial");
    for (const auto &[key, call] : calls)
      file << '{' << call.schema_and_arguments << ",\"seconds\":" << std::to_string(call.ns)
           << "e-9,\"backward_seconds\":" << std::to_string(call.backward_ns) << "e-9}\n";
    file.close();
    if (file) std::rename((path + ".partial").c_str(), (path + ".jsonl").c_str());
    save_at_ns = now_ns() + std::max(MIN_NS_BETWEEN_SAVES, PARTS_PER_SAVE * (now_ns() - started));
  }
} *call_list;

std::string json_text(const std::string &text) {
  std::string out = "\"";
  for (unsigned char letter : text) {
    char escaped[8];
    std::snprintf(escaped, sizeof escaped, letter < ' ' || letter == '"' || letter == '\\' ? "\\u%04x" : "%c", letter);
    out += escaped;
  }
  return out + '"';
}

std::string json_number(double number) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(17);
  text << '"' << number << '"';
  return text.str();
}

std::string json_numbers(c10::IntArrayRef numbers) {
  std::string out;
  for (int64_t number : numbers) out += (out.empty() ? "" : ",") + std::to_string(number);
  return '[' + out + ']';
}

const char *json_flag(bool flag) { return flag ? "true" : "false"; }

// Such as the fake tensors that `torch.compile` traces with.
struct NotARealTensor {};

// Some of its integers, evenly spread, with the first and the last. It may be a whole data set, and an operator might
// start threads in a fork, so they are read one by one.
std::vector<int64_t> sample_integers(const at::Tensor &tensor) {
  std::vector<int64_t> sample(size_t(std::min<int64_t>(tensor.numel(), 256)));
  for (size_t at = 0; at < sample.size(); at++) {
    int64_t rest = at == 0 ? 0 : int64_t(at) * (tensor.numel() - 1) / int64_t(sample.size() - 1), offset = 0;
    for (int64_t dim = tensor.dim(); dim-- > 0; rest /= tensor.size(dim))
      offset += rest % tensor.size(dim) * tensor.stride(dim);
    const char *place = static_cast<const char *>(tensor.data_ptr()) + offset * int64_t(tensor.itemsize());
    sample[at] = c10::fetch_and_cast<int64_t>(tensor.scalar_type(), place);
  }
  return sample;
}

// What takes a look at the values is read only `in_full`, and only on the CPU, where it cannot disturb a stream.
std::string describe_tensor(const at::Tensor &tensor, bool in_full) {
  const c10::TensorImpl *own = tensor.unsafeGetTensorImpl();
  if (own->is_python_dispatch() || own->has_symbolic_sizes_strides() || tensor.is_meta()) throw NotARealTensor{};
  if (tensor.is_nested()) return "\"Other\"";
  bool is_dense = tensor.layout() == c10::kStrided;
  std::string out = "{\"Tensor\":{\"dtype\":" + std::to_string(int(tensor.scalar_type())) +
                    ",\"layout\":" + std::to_string(int(tensor.layout())) + ",\"sizes\":" + json_numbers(tensor.sizes()) +
                    ",\"is_on_gpu\":" + json_flag(!tensor.is_cpu()) +
                    ",\"needs_grad\":" + json_flag(c10::GradMode::is_enabled() && tensor.requires_grad());
  if (is_dense && !tensor.is_contiguous()) out += ",\"strides\":" + json_numbers(tensor.strides());
  if (!in_full || tensor.numel() == 0) return out + "}}";
  if (!is_dense && !tensor.is_mkldnn())
    out += ",\"density\":" + std::to_string(tensor._nnz() * 1000000 / tensor.numel() + 1) + "e-6";
  // The five that every release has.
  if (is_dense && tensor.is_cpu() && tensor.has_storage() && !tensor._is_zerotensor() && tensor.scalar_type() <= at::kLong) {
    std::vector<int64_t> sample = sample_integers(tensor);
    auto [least, most] = std::minmax_element(sample.begin(), sample.end());
    out += ",\"range\":" + json_numbers({*least, *most}) +
           ",\"is_sorted\":" + json_flag(tensor.dim() == 1 && std::is_sorted(sample.begin(), sample.end()));
  }
  return out + "}}";
}

// Without `in_full` it leaves out real numbers too, which may differ in each step and seldom change the work.
std::string describe(const IValue &value, bool in_full) {
  if (value.isTensor()) {
    const at::Tensor &tensor = value.toTensor();
    if (!tensor.defined()) return "\"None\"";
    if (!tensor.unsafeGetTensorImpl()->is_wrapped_number()) return describe_tensor(tensor, in_full);
    return in_full ? describe(tensor.item(), true) : "";
  }
  if (value.isNone()) return "\"None\"";
  if (value.isBool()) return std::string("{\"Bool\":") + json_flag(value.toBool()) + '}';
  if (value.isInt()) return "{\"Int\":" + std::to_string(value.toInt()) + '}';
  if (value.isDouble()) return in_full ? "{\"Float\":" + json_number(value.toDouble()) + '}' : "";
  if (value.isComplexDouble()) {
    c10::complex<double> number = value.toComplexDouble();
    return in_full ? "{\"Complex\":[" + json_number(number.real()) + ',' + json_number(number.imag()) + "]}" : "";
  }
  if (value.isString()) return "{\"Text\":" + json_text(value.toStringRef()) + '}';
  if (value.isDevice()) return std::string("{\"Device\":{\"is_gpu\":") + json_flag(!value.toDevice().is_cpu()) + "}}";
  if (!value.isList()) return "\"Other\"";
  std::string items;
  for (const IValue &item : value.toListRef()) items += (items.empty() ? "" : ",") + describe(item, in_full);
  return "{\"List\":[" + items + "]}";
}

std::string describe_in_full(const at::RecordFunction &record) {
  c10::FunctionSchema schema = record.operator_schema().value();
  std::string arguments;
  for (size_t at = 0; at < record.inputs().size(); at++) {
    const auto &usual = schema.arguments().at(at).default_value();
    std::string own = describe(record.inputs()[at], true);
    arguments += (at ? "," : "") + (usual && describe(*usual, true) == own ? "\"Default\"" : own);
  }
  return "\"schema\":" + json_text(c10::toString(schema)) + ",\"arguments\":[" + arguments + ']';
}

struct OpenCall : at::ObserverContext {
  std::string name;
  ListedCall *call;
  bool is_backward, is_sparse;
  int64_t first_node, started_ns;
};
thread_local OpenCall *outermost_call;
thread_local bool is_describing;

// Null for what is no operator, or has no real tensors. The operators within that are listed in its place.
ListedCall *find_call(const at::RecordFunction &record, const std::string &name) try {
  std::string key = name;
  // Each index into a data set would be a call of its own.
  bool takes_index = name == "aten::select.int" || name == "aten::slice.Tensor" || name == "aten::narrow.";
  for (const IValue &input : record.inputs()) key += ',' + (takes_index && input.isInt() ? "" : describe(input, false));
  std::unique_lock<std::mutex> guard(call_list->lock);
  auto known = call_list->calls.find(key);
  if (known != call_list->calls.end()) return &known->second;
  if (call_list->calls.size() >= CallList::MAX_CALLS && call_list->latest.count(name)) return call_list->latest[name];
  guard.unlock();
  // The program's own dispatch modes and traces must not see what we call.
  c10::impl::ExcludeDispatchKeyGuard unseen(
      c10::DispatchKeySet{c10::DispatchKey::Python, c10::DispatchKey::PythonTLSSnapshot, c10::DispatchKey::Tracer});
  ListedCall call{describe_in_full(record), 0, 0};
  guard.lock();
  return call_list->latest[name] = &call_list->calls.emplace(key, call).first->second;
} catch (...) {
  return nullptr;
}

std::unique_ptr<at::ObserverContext> begin_call(const at::RecordFunction &record) {
  if (is_describing) return nullptr;
  auto open = std::make_unique<OpenCall>();
  open->is_backward = record.scope() == at::RecordScope::BACKWARD_FUNCTION;
  if (auto name = record.operator_name()) open->name = name->name + '.' + name->overload_name;
  const IValue *first = open->name.empty() || record.inputs().empty() ? nullptr : &record.inputs()[0];
  open->is_sparse = first && first->isTensor() && (first->toTensor().is_sparse() || first->toTensor().is_sparse_csr());
  // Autocast calls the same operator again, with the dtypes that it really runs on. So does a sparse one, on its values.
  bool is_again = outermost_call && !open->name.empty() && open->name == outermost_call->name;
  if (outermost_call && (!is_again || outermost_call->is_sparse)) return nullptr;
  if (open->is_backward) {
    std::lock_guard<std::mutex> guard(call_list->lock);
    auto [node, maker] = call_list->node_makers[size_t(record.seqNr()) % CallList::MAX_NODES];
    open->call = node == record.seqNr() ? maker : nullptr;
  } else {
    is_describing = true;
    open->call = open->name.empty() ? nullptr : find_call(record, open->name);
    is_describing = false;
  }
  if (open->call && outermost_call) outermost_call->call = open->call;
  if (!open->call || outermost_call) return nullptr;
  open->first_node = int64_t(at::sequence_number::peek()), open->started_ns = now_ns();
  outermost_call = open.get();
  return open;
}

void end_call(const at::RecordFunction &, at::ObserverContext *context) {
  auto *open = static_cast<OpenCall *>(context);
  if (!open) return;
  int64_t ended_ns = now_ns();
  outermost_call = nullptr;
  std::lock_guard<std::mutex> guard(call_list->lock);
  (open->is_backward ? open->call->backward_ns : open->call->ns) += ended_ns - open->started_ns;
  for (int64_t node = open->first_node; node < int64_t(at::sequence_number::peek()); node++)
    call_list->node_makers[size_t(node) % CallList::MAX_NODES] = {node, open->call};
  if (ended_ns > call_list->save_at_ns) call_list->save();
}

// Each process has a list of its own in that folder. A list is never freed, as operators may run until the very end.
void list_calls() {
  static const std::string folder = std::getenv("TORCHLEAK_CALLS");
  auto begin_list = [] { (call_list = new CallList)->path = folder + '/' + std::to_string(getpid()); };
  begin_list();
  pthread_atfork(nullptr, nullptr, begin_list);
  std::atexit([] {
    std::lock_guard<std::mutex> guard(call_list->lock);
    call_list->save();
  });
  auto callback = at::RecordFunctionCallback(begin_call, end_call).needsInputs(true);
  at::addGlobalCallback(callback.scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
}

}  // namespace
