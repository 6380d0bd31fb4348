#include "cases/finding.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {
namespace {

/// With enough digits to show a difference of the size of `bound`.
std::string number(double value, double bound) {
  const double needed = bound > 0 ? std::log10(std::abs(value) / bound) + 2 : 17;
  const int precision = std::isfinite(needed) ? static_cast<int>(std::clamp(needed, 6.0, 17.0)) : 6;
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general, precision).ptr};
}

std::string rounded(double value) {
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general, 3).ptr};
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 4> kNames = {"pass", "inconclusive", "suspect", "fail"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

std::string_view name_of(Direction direction) {
  return direction == Direction::forward ? "forward" : "backward";
}

std::string Position::describe() const {
  std::vector<std::string> parts;
  if (sequence >= 0) parts.push_back(text("sequence ", sequence));
  if (step >= 0) parts.push_back(text("step ", step));
  if (sequence < 0 && row >= 0) parts.push_back(text("row ", row));
  if (!gate.empty()) parts.push_back("gate " + gate);
  if (column >= 0) parts.push_back(text("column ", column));
  return join(parts);
}

std::string Miss::describe() const {
  std::string start =
      text(position.describe(), ": got ", number(got, bound), ", expected ", number(expected, bound));
  if (!(bound > 0)) return start;
  return text(start, " +- ", rounded(bound),
              std::isfinite(ratio) ? text(" (", rounded(ratio), " times the bound)") : "");
}

std::optional<Verdict> Judgement::worst() const { return std::max(forward, backward); }

const TensorJudgement* Judgement::first_failure() const {
  // Later tensors are judged from earlier ones, and rows before sums over rows.
  const auto rank = [](const TensorJudgement& tensor) {
    return std::pair(tensor.direction, tensor.ratio_by_step.empty());
  };
  const TensorJudgement* first = nullptr;
  for (const TensorJudgement& tensor : tensors) {
    if (tensor.verdict == Verdict::fail && (first == nullptr || rank(tensor) < rank(*first))) first = &tensor;
  }
  return first;
}

const std::map<std::string, std::string>& property_names() {
  static const std::map<std::string, std::string> names = {
      {"forward_bound", "Every output lies inside the worst-case bound of the contract."},
      {"backward_bound", "Every gradient lies inside the worst-case bound of the contract."},
      {"likely_bound", "On random data, errors stay inside the statistical bound. A warning."},
      {"truth", "On small stable cases, results agree with the 50-digit truth."},
      {"golden", "Results agree with the golden files."},
      {"matches_source",
       "A model's node has the weights, attributes and connections of what it was made from."},
      {"finite_weights", "A model's weights hold no NaN or infinity."},
      {"finite_differences",
       "In float64, gradients agree with central differences of the kernel's own forward."},
      {"dropout",
       "With a fixed mask, gradients are those of the kernel's own forward. Inference drops nothing."},
      {"drift", "Over 1,000 steps of long memory, the error is at most 8 times the plain loops'. A warning."},
      {"range", "Outputs stay in the range that their activations imply. A warning."},
      {"outputs_written", "Every element of every wanted tensor is written."},
      {"stays_in_bounds", "Nothing is written outside the outputs."},
      {"inputs_unchanged", "Inputs and upstream gradients are not modified, nor outputs by backward."},
      {"float_modes_restored",
       "The rounding mode is left as it was. So is the flushing of subnormals, or there is a warning."},
      {"isolation", "No sequence's values affect another's results."},
      {"nan_propagation", "A NaN reaches the outputs that depend on it, and no other sequence's."},
      {"repeated_calls", "Calls A, B, A give A's result again, and B is right too."},
      {"weights_in_place", "Values changed in place between two calls are seen."},
      {"backward_twice", "A second backward call agrees with the first, also after calls on other tensors."},
      {"gradient_subsets", "Each gradient is right whichever others are asked for."},
      {"other_ways_to_call",
       "A case is right at any thread count, in inference, in training, in other batches and in chunks."},
      {"large_indices", "Tensors of more than 2^31 elements work."},
      {"no_crash", "The kernel does not crash."},
      {"no_hang", "The kernel returns within the timeout."},
      {"no_refusal", "The kernel takes every case that it declares."},
      {"same_bits_on_rerun", "A second run gives the same bits."},
      {"same_bits_at_any_thread_count", "Any thread count gives the same bits."},
      {"same_bits_in_any_batch", "A sequence gets the same bits alone, or in any batch at any position."},
      {"same_bits_in_chunks", "A sequence gets the same bits whole, or in chunks with carried state."},
      {"same_bits_in_inference", "Inference and training give the same bits."},
      {"same_bits_for_any_gradient_subset", "A gradient has the same bits whichever others are asked for."},
  };
  return names;
}

std::string property_named(std::string_view name) {
  if (property_names().contains(lower_case(name))) return lower_case(name);
  std::vector<std::string> known;
  for (const auto& entry : property_names()) known.push_back(entry.first);
  throw Error(unknown_name("property", name, known));
}

const std::vector<Tolerance>& fixed_tolerances() {
  static const std::vector<Tolerance> tolerances = {
      {"rtol 1.3e-6, atol 1e-5", 1.3e-6, 1e-5}, {"1e-4", 1e-4, 1e-4}, {"1e-2", 1e-2, 1e-2}};
  return tolerances;
}

bool Outcome::failed() const {
  return std::any_of(findings.begin(), findings.end(),
                     [](const Finding& finding) { return finding.severity == Severity::failure; });
}

}  // namespace seqparity
