#include "harness/guard/guarded_run.h"

#include <algorithm>
#include <cstring>

#include "core/text.h"
#include "formats/vocabulary.h"
#include "harness/guard/float_environment.h"

namespace seqparity {
namespace {

constexpr std::uint16_t kUnwritten = 0x7ffb;

bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0;
}

class KernelScope {
 public:
  KernelScope(const KernelWatch& watch, Direction direction, std::vector<Finding>* findings)
      : watch_(watch), environment_(direction, findings) {
    if (watch_) watch_(direction);
  }
  ~KernelScope() {
    if (watch_) watch_(std::nullopt);
  }
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;

 private:
  const KernelWatch& watch_;
  FloatEnvironment environment_;
};

}  // namespace

void call_kernel(const Backend& backend, const Call& call, Direction direction, const KernelWatch& watch) {
  try {
    const KernelScope scope(watch, direction, call.findings);
    direction == Direction::forward ? backend.forward(call) : backend.backward(call);
  } catch (const std::exception& error) {
    throw Refusal{
        {.property = "no_refusal",
         .direction = direction,
         .message = text(name_of(direction), " refused a case that the backend declares: ", error.what()),
         .explanation = "refuses",
         .diagnosis = "it reports an error instead of computing a valid case"}};
  }
}

Finding overrun_finding(const std::string& name, const char* side, Direction direction) {
  return {.property = "stays_in_bounds",
          .direction = direction,
          .tensor = name,
          .message = text(name_of(direction), " wrote ", side, " ", name),
          .explanation = "out_of_bounds:" + name,
          .diagnosis = text("it writes ", side, " ", name)};
}

void inspect_buffer(const std::string& name, const GuardedBuffer& buffer, const Tensor* before,
                    Direction direction, std::vector<Finding>& findings) {
  if (const char* side = buffer.damaged_side()) findings.push_back(overrun_finding(name, side, direction));
  if (before != nullptr && !same_bytes(before->bytes(), buffer.bytes())) {
    findings.push_back({.property = "inputs_unchanged",
                        .direction = direction,
                        .tensor = name,
                        .message = text(name_of(direction), " changed ", name),
                        .explanation = "modifies_input",
                        .diagnosis = text("it writes to ", name, ", which it may only read")});
  }
}

GuardedRun::GuardedRun(const Backend& backend, const Case& subject, const KernelWatch& watch,
                       std::optional<double> prefill)
    : KernelRun(backend, subject), watch_(watch), prefill_(prefill) {}

void GuardedRun::prepare(const TensorSpec& spec, const Tensor* contents, std::span<std::byte> bytes) const {
  if (contents != nullptr) {
    std::copy(contents->bytes().begin(), contents->bytes().end(), bytes.begin());
  } else if (spec.role == Role::gradient && subject_->accumulate) {
    fill_pattern(bytes, 0);
  } else if (prefill_ && !spec.integer()) {
    const DType dtype = type_of(spec, subject_->dtype);
    for (Index i = 0; i < std::ssize(bytes) / size_of(dtype); ++i) store(dtype, bytes.data(), i, *prefill_);
  } else {
    fill_pattern(bytes, kUnwritten);
  }
}

void* GuardedRun::place(const TensorSpec& spec, const Shape& shape, const Tensor* contents, bool fresh) {
  const Index element = size_of(type_of(spec, subject_->dtype));
  const GuardedBuffer& buffer = buffers_
                                    .try_emplace(spec.name, spec.name, element_count(shape) * element,
                                                 element, placement_of(*subject_, spec.name))
                                    .first->second;
  if (fresh) prepare(spec, contents, buffer.bytes());
  return buffer.bytes().data();
}

void GuardedRun::invoke(Call& call) {
  call.findings = &findings_;
  call_kernel(backend_, call, direction_of(call), watch_);
}

void GuardedRun::inspect(const Call& call) {
  for (const auto& [name, placed] : call.tensors) {
    const TensorSpec& spec = subject_->layer->tensor(name);
    const bool written = call.passes.writes(spec.role);
    const Tensor* known = spec.returned() ? find(result_, name) : subject_->find(name);
    inspect_buffer(name, buffers_.at(name), written ? nullptr : known, direction_of(call), findings_);
    if (written && known != nullptr) note_unwritten(spec, *known, direction_of(call));
  }
}

void GuardedRun::note_unwritten(const TensorSpec& spec, const Tensor& tensor, Direction direction) {
  const std::span<const std::byte> bytes = buffers_.at(spec.name).bytes();
  const Index element = size_of(tensor.dtype());
  const auto* halves = tensor.data<std::uint16_t>();
  Index unwritten = 0;
  Index first = 0;
  for (Index i = 0; i < tensor.size(); ++i) {
    if (halves[i * element / 2] != kUnwritten ||
        !holds_pattern(bytes.subspan(i * element, element), kUnwritten))
      continue;
    if (unwritten++ == 0) first = i;
  }
  if (unwritten == 0) return;
  const RowPlace row = row_places(*subject_, spec)[first / tensor.columns()];
  const Position position{tensor.shape().size() == 1 ? -1 : first / tensor.columns(), row.sequence, row.step,
                          "", first % tensor.columns()};
  const Vocabulary names(*subject_->layer, backend_.data_format.convention);
  findings_.push_back({.property = "outputs_written",
                       .direction = direction,
                       .tensor = spec.name,
                       .message = text(names.tensor(spec.name), ": ", unwritten, " of ", tensor.size(),
                                       " elements still hold the NaN that the buffer came with, first at ",
                                       names.position(spec.name, position))});
}

}  // namespace seqparity
