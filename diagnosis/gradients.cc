#include <algorithm>

#include "core/text.h"
#include "diagnosis/hypotheses.h"
#include "oracle/judge.h"

namespace seqparity::diagnosis {
namespace {

void try_overwritten(Failure& failure) {
  if (failure.subject.initial.empty()) return;
  const std::string words = "the gradient is overwritten, not added to its buffer";
  failure.suppose({"gradient_overwritten", words}, [](Variant& variant) {
    variant.subject.initial.clear();
    return true;
  });
  failure.suppose(
      {"gradient_overwritten", words + ": " + failure.names.tensor(failure.lead().name), failure.lead().name},
      [&](Variant& variant) {
        // A wrong grad_input makes the others fail too, since it anchors them.
        return variant.subject.initial.erase(failure.lead().name) > 0;
      });
  failure.suppose({"gradient_overwritten", words}, [&](Variant& variant) {
    return std::erase_if(variant.subject.initial,
                         [&](const auto& entry) { return failure.failed(entry.first); }) > 0;
  });
}

/// The row whose gate gradients are most nearly parallel to what a parameter's gradient lacks.
Index likeliest_dropped_row(const Failure& failure, const Tensor& gates) {
  const std::string& name = failure.lead().name;
  const Tensor& got = failure.result.at(name);
  const Balls& expected = failure.lead_bounds();
  const Index width = failure.sizes['D'];
  const bool flat = failure.subject.layer->tensor(name).shape.front().times != 0;
  const Index columns = flat ? 2 * width : got.columns();
  const Index first = name.starts_with("grad_state") ? 2 * width : 0;
  // A dropped row shows alike in every line of the gradient.
  constexpr Index kMostLines = 16;
  const Index lines = std::min(flat ? width : got.rows(), kMostLines);

  Index best = 0;
  double best_score = -1;
  for (Index row = 0; row < gates.rows(); ++row) {
    double score = 0;
    double norm = 0;
    for (Index i = 0; i < lines; ++i) {
      double along = 0;
      for (Index j = 0; j < columns; ++j) {
        const double gate = oracle::element(gates, row * gates.columns() + first + j);
        along += gate * (expected.cells()[i * columns + j].mid - oracle::element(got, i * columns + j));
        norm += gate * gate;
      }
      score += along * along;
    }
    if (norm > 0 && score / norm > best_score) {
      best_score = score / norm;
      best = row;
    }
  }
  return best;
}

/// The row counts for nothing in the sums if its gate gradients, which anchor them, are taken as zero.
bool fits_without(const Failure& failure, Index row) {
  const Case& subject = failure.subject;
  const Tensor* gates = find(failure.result, "grad_input");
  Result anchors = failure.result;
  const Tensor* before = find(subject.initial, "grad_input");
  for (Index at = row * gates->columns(); at < (row + 1) * gates->columns(); ++at) {
    anchors.at("grad_input").set(at, before != nullptr ? before->get(at) : 0);
  }
  const Judgement again = judge(subject, anchors, failure.contract, {.sensitivity = false});
  const auto explained = [&](const TensorJudgement& tensor) {
    return !failure.failed(tensor.name) || tensor.verdict != Verdict::fail;
  };
  return std::all_of(again.tensors.begin(), again.tensors.end(), explained);
}

/// Whether the failed gradient has the gates' columns, or some of them.
bool is_sum_of_gates(const Failure& failure) {
  return failure.subject.layer->tensor(failure.lead().name).content != Content::projection;
}

void try_dropped_row(Failure& failure) {
  const Case& subject = failure.subject;
  const Tensor* gates = find(failure.result, "grad_input");
  if (!failure.open("row_dropped") || failure.lead().by_sensitivity || gates == nullptr ||
      gates->rows() == 0 || !subject.layer->recurrent || subject.find("input_weight") != nullptr ||
      !is_sum_of_gates(failure) || subject.layer->tensor(failure.lead().name).rows != Rows::shared) {
    return;
  }
  // In a narrow layer, many rows are nearly parallel; but then there may be few enough to try them all.
  constexpr Index kFewRows = 40;
  const bool few = gates->rows() <= kFewRows;
  for (Index row = 0; row < (few ? gates->rows() : 1); ++row) {
    if (!fits_without(failure, few ? row : likeliest_dropped_row(failure, *gates))) continue;
    return failure.accept(
        {"row_dropped",
         text("one row is missing from the sum in ", failure.names.tensor(failure.lead().name)),
         failure.lead().name});
  }
}

void try_kinks(Failure& failure) {
  failure.suppose({"slope_at_kink", "the slope exactly at a kink is not 0"}, [&](Variant& variant) {
    // Beside the kink, either slope is right.
    const double beside = failure.contract.tiny / 4;
    variant.widens = true;
    bool moved = false;
    for (auto& [name, tensor] : variant.subject.tensors) {
      const TensorSpec& spec = failure.subject.layer->tensor(name);
      for (Index i = 0; spec.role == Role::input && spec.content == Content::data && i < tensor.size(); ++i) {
        moved = moved || tensor.get(i) == 0;
        if (tensor.get(i) == 0) tensor.set(i, beside);
      }
    }
    return moved;
  });
}

}  // namespace

void try_gradients(Failure& failure) {
  if (failure.judgement.forward == Verdict::fail) return;
  try_overwritten(failure);
  try_dropped_row(failure);
  try_kinks(failure);
}

}  // namespace seqparity::diagnosis
