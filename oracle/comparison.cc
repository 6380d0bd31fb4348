#include "oracle/comparison.h"

#include <set>

#include "core/text.h"
#include "oracle/resolution.h"

namespace seqparity {
namespace {

using oracle::Ball;
using oracle::kInfinity;

constexpr Index kHeatRows = 48;
constexpr Index kHeatColumns = 64;

/// What a kernel has to compute in an element: the midpoint, less what an accumulating buffer held.
double to_compute(const oracle::Balls& balls, const Tensor* initial, Index at) {
  const Ball& ball = balls.cells()[at];
  return !ball.finite() ? 0 : ball.mid - (initial != nullptr ? oracle::element(*initial, at) : 0);
}

/// Of to_compute() over a run of elements.
double root_mean_square(const oracle::Balls& balls, const Tensor* initial, Index first, Index count) {
  const auto value = [&](Index at) { return to_compute(balls, initial, at); };
  double plain = 0;
  for (Index at = first; at < first + count; ++at) plain += value(at) * value(at);
  if (plain > 0x1p-900 && plain < kInfinity) return std::sqrt(plain / static_cast<double>(count));

  // The squares underflow or overflow.
  double top = 0;
  for (Index at = first; at < first + count; ++at) top = std::max(top, std::abs(value(at)));
  if (top == 0) return 0;
  double squares = 0;
  for (Index at = first; at < first + count; ++at) squares += (value(at) / top) * (value(at) / top);
  return top * std::sqrt(squares / static_cast<double>(count));
}

/// Where a recurrent kernel may lawfully have overflowed. There, 0 * infinity may put a NaN where the bound
/// expects none: in the same sequence, and in sums over the batch. Without a recurrence, the balls show all.
class Overflow {
 public:
  void add(const Case& subject, const oracle::Bounds& bounds, Role role) {
    for (const auto& [name, bound] : bounds.tensors) {
      const TensorSpec& spec = subject.layer->tensor(name);
      if (spec.role != role || !subject.layer->recurrent) continue;
      std::vector<RowPlace> places;
      for (Index at = 0, count = std::ssize(bound.balls.cells()); at < count; ++at) {
        if (bound.balls.cells()[at].rad != kInfinity) continue;
        if (places.empty()) places = row_places(subject, spec);
        sequences_.insert(places[at / bound.balls.columns()].sequence);
      }
    }
  }

  bool anywhere() const { return !sequences_.empty(); }
  bool reaches(const RowPlace& place) const {
    return place.sequence < 0 ? anywhere() : sequences_.contains(place.sequence);
  }

 private:
  std::set<Index> sequences_;
};

/// Where a recurrent kernel may spread a NaN that it was given further than the equations do. One that masks
/// its padded steps still computes them, and multiplies them by zero: in backward, and in forward too unless
/// it selects with `where`. Those steps come before a sequence's first or after its last.
class MaskedNans {
 public:
  explicit MaskedNans(const Case& subject) {
    for (const auto& [name, tensor] : subject.tensors) {
      const TensorSpec& spec = subject.layer->tensor(name);
      if (!subject.layer->recurrent || spec.rows == Rows::shared) continue;
      std::vector<RowPlace> places;
      for (Index at = 0; at < tensor.size(); ++at) {
        if (!std::isnan(oracle::element(tensor, at))) continue;
        if (places.empty()) places = row_places(subject, spec);
        const Index sequence = places[at / tensor.columns()].sequence;
        in_gradients_.insert(sequence);
        if (spec.role == Role::input) in_final_state_.insert(sequence);
        // One layer's padded steps are the next one's input.
        if (spec.role == Role::input && (spec.content == Content::state || subject.layer->depth() > 1))
          in_rows_.insert(sequence);
      }
    }
  }

  bool reach(const TensorSpec& spec, const RowPlace& place) const {
    if (spec.role == Role::output)
      return (spec.content == Content::state ? in_final_state_ : in_rows_).contains(place.sequence);
    return place.sequence < 0 ? !in_gradients_.empty() : in_gradients_.contains(place.sequence);
  }

 private:
  std::set<Index> in_rows_, in_final_state_, in_gradients_;  ///< Sequences.
};

/// One tensor against its bound.
class Comparison {
 public:
  Comparison(const Case& subject, const TensorSpec& spec, const Tensor& got, const oracle::Bound& bound,
             const Overflow& overflow, const MaskedNans& masked)
      : spec_(spec),
        got_(got),
        bound_(bound),
        initial_(find(subject.initial, spec.name)),
        overflow_(overflow),
        masked_(masked),
        places_(row_places(subject, spec)),
        gates_(spec.name.ends_with("input") && subject.find("input_weight") != nullptr ? "" : spec.blocks) {}

  TensorJudgement run(const Contract& contract) const {
    TensorJudgement result{.name = spec_.name,
                           .direction = spec_.role == Role::output ? Direction::forward : Direction::backward,
                           .elements = got_.size()};
    const double tensor_scale = root_mean_square(bound_.balls, initial_, 0, got_.size());
    const Index columns = got_.columns();
    oracle::Resolution resolution(tensor_scale);
    // A row that is zero, or has vanished beside the others, is judged as well as underflow allows.
    const double underflow = std::min(0x1p24 * contract.tiny, 0x1p-15);
    bool open = overflow_.anywhere();
    double worst = -1;
    result.all_zero = true;
    for (Index i = 0; i < got_.rows(); ++i) {
      double scale = std::max(root_mean_square(bound_.balls, initial_, i * columns, columns),
                              bound_.cancelled.empty() ? 0 : bound_.cancelled[i]);
      result.all_zero = result.all_zero && scale == 0;
      // With nothing to add, what a buffer held is the result.
      if (scale == 0) scale = root_mean_square(bound_.balls, nullptr, i * columns, columns);
      resolution.start_row(scale, scale == 0 ? underflow : std::min(underflow, 0x1p-20 * tensor_scale));
      const Index step = places_[i].step;
      if (step >= std::ssize(result.ratio_by_step)) result.ratio_by_step.resize(step + 1);
      double largest = 0;
      const Ball* balls = bound_.balls.row(i);
      for (Index j = 0; j < columns; ++j) {
        const Index at = i * columns + j;
        const double value = oracle::element(got_, at);
        const double ratio = ratio_of(value, balls[j], i);
        const double width = resolution.add(std::abs(to_compute(bound_.balls, initial_, at)), balls[j].rad);
        open = open || balls[j].rad == kInfinity || (std::isnan(value) && !std::isnan(balls[j].mid));
        // Either end of a bound as wide as a kink's is right, and says nothing about accuracy.
        if (width > oracle::kBlindResolution && ratio <= 1) continue;
        largest = std::max(largest, ratio);
        if (ratio > worst) result.worst = miss_at(i, j, worst = ratio);
        if (ratio > 1) note_miss(result, i, j, ratio);
      }
      if (step >= 0) result.ratio_by_step[step] = std::max(result.ratio_by_step[step], largest);
    }
    result.resolution = open ? kInfinity : resolution.finish();
    result.verdict = result.outside > 0                      ? Verdict::fail
                     : result.resolution > contract.coarsest ? Verdict::inconclusive
                                                             : Verdict::pass;
    if (result.outside > 0) result.heat_map = heat_map();
    return result;
  }

 private:
  void note_miss(TensorJudgement& result, Index i, Index j, double ratio) const {
    const Index sign = result.direction == Direction::forward ? 1 : -1;
    ++result.outside;
    if (!result.first || sign * places_[i].step < sign * result.first->position.step)
      result.first = miss_at(i, j, ratio);
  }

  double ratio_of(double value, const Ball& ball, Index row) const {
    const bool excused = !std::isfinite(value) && (overflow_.reaches(places_[row]) ||
                                                   (std::isnan(value) && masked_.reach(spec_, places_[row])));
    return excused ? 0 : error_over_bound(value, ball);
  }

  Miss miss_at(Index i, Index j, double ratio) const {
    Position position{spec_.shape.size() == 1 ? -1 : i, places_[i].sequence, places_[i].step, "", j};
    if (!gates_.empty()) {
      const Index block = got_.columns() / std::ssize(gates_);
      position.gate = gates_[j / block];
      position.column = j % block;
    }
    return {position, got_.get(i * got_.columns() + j), bound_.balls(i, j).mid, bound_.balls(i, j).rad,
            ratio};
  }

  HeatMap heat_map() const {
    HeatMap map{got_.rows(), got_.columns(), std::min(got_.rows(), kHeatRows),
                std::min(got_.columns(), kHeatColumns)};
    map.ratios.resize(map.rows * map.columns);
    for (Index i = 0; i < got_.rows(); ++i) {
      for (Index j = 0; j < got_.columns(); ++j) {
        double& cell =
            map.ratios[i * map.rows / got_.rows() * map.columns + j * map.columns / got_.columns()];
        cell = std::max(cell, ratio_of(got_.get(i * got_.columns() + j), bound_.balls(i, j), i));
      }
    }
    return map;
  }

  const TensorSpec& spec_;
  const Tensor& got_;
  const oracle::Bound& bound_;
  const Tensor* initial_;
  const Overflow& overflow_;
  const MaskedNans& masked_;
  std::vector<RowPlace> places_;
  std::string gates_;
};

oracle::Bound exact_offsets(const Case& subject, const TensorSpec& spec) {
  const std::vector<Index> offsets = offsets_of(subject, {.offsets = spec.name});
  oracle::Bound bound{oracle::Balls(1, std::ssize(offsets))};
  for (Index i = 0; i < std::ssize(offsets); ++i) bound.balls(0, i).mid = static_cast<double>(offsets[i]);
  return bound;
}

}  // namespace

void summarise(const Case& subject, Judgement& judgement) {
  judgement.forward.reset();
  judgement.backward.reset();
  for (const TensorJudgement& tensor : judgement.tensors) {
    // Right offsets alone are no evidence about the values.
    const bool silent =
        tensor.elements == 0 || (subject.layer->tensor(tensor.name).integer() && tensor.outside == 0);
    if (silent) continue;
    std::optional<Verdict>& verdict =
        tensor.direction == Direction::forward ? judgement.forward : judgement.backward;
    verdict = std::max(verdict.value_or(Verdict::pass), tensor.verdict);
  }
}

double error_over_bound(double got, const Ball& ball) {
  if (std::isnan(ball.mid)) return std::isnan(got) ? 0 : kInfinity;
  if (got == ball.mid || ball.rad == kInfinity) return 0;
  const double ratio = std::abs(got - ball.mid) / ball.rad;
  return std::isnan(ratio) ? kInfinity : ratio;
}

Judgement compare(const Case& subject, const Result& result, const oracle::Bounds& bounds,
                  const Contract& contract) {
  Judgement judgement;
  Overflow forward;
  forward.add(subject, bounds, Role::output);
  Overflow backward = forward;
  backward.add(subject, bounds, Role::gradient);
  const MaskedNans masked(subject);
  const std::vector<std::string> wanted = subject.wanted_names();
  for (const TensorSpec& spec : subject.layer->tensors) {
    const Tensor* got = find(result, spec.name);
    if (got == nullptr) {
      if (contains(wanted, spec.name)) judgement.not_judged.push_back(spec.name);
      continue;
    }
    const Overflow& overflow = spec.role == Role::output ? forward : backward;
    const oracle::Bound offsets = spec.integer() ? exact_offsets(subject, spec) : oracle::Bound();
    const oracle::Bound& bound = spec.integer() ? offsets : bounds.tensors.at(spec.name);
    judgement.tensors.push_back(Comparison(subject, spec, *got, bound, overflow, masked).run(contract));
  }
  summarise(subject, judgement);
  return judgement;
}

}  // namespace seqparity
