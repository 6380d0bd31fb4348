#include "oracle/sensitivity/sensitivity.h"

#include "oracle/resolution.h"

namespace seqparity::oracle {
namespace {

constexpr double kSpreads = 4;
/// Room for what a first-order certificate leaves out.
constexpr double kCertainExcess = 1.25;
/// The worst elements get a probe each, and the other lanes weigh parts of the worst one's tensor.
constexpr int kSingles = 4;
/// Up to this many times its bound, an element may owe its place to the few draws behind that bound.
constexpr double kMostByChance = 2;

/// Eight draws leave some spreads far too small. So none may be less than half of what its row and its column
/// suggest.
void smooth(Balls& balls) {
  std::vector<double> rows(balls.rows()), columns(balls.columns());
  double counted = 0;
  for (Index i = 0; i < balls.rows(); ++i) {
    for (Index j = 0; j < balls.columns(); ++j)
      rows[i] += balls(i, j).rad * balls(i, j).rad / static_cast<double>(balls.columns());
    if (!(rows[i] > 0 && rows[i] < kInfinity)) continue;
    ++counted;
    for (Index j = 0; j < balls.columns(); ++j) columns[j] += balls(i, j).rad * balls(i, j).rad / rows[i];
  }
  for (Index i = 0; i < balls.rows(); ++i) {
    for (Index j = 0; j < balls.columns() && rows[i] < kInfinity; ++j) {
      if (balls(i, j).rad > 0)
        balls(i, j).rad = std::max(balls(i, j).rad, std::sqrt(rows[i] * columns[j] / counted) / 2);
    }
  }
}

Balls balls_around(const std::vector<Estimate>* estimates, const Tensor& shaped) {
  Balls balls(shaped.rows(), shaped.columns());
  for (Index at = 0; at < shaped.size(); ++at) {
    const Estimate* estimate = estimates != nullptr ? &(*estimates)[at] : nullptr;
    const Ball ball =
        estimate == nullptr
            ? kUnknown
            : Ball{estimate->value,
                   kSpreads * std::sqrt(estimate->variance + estimate->own.likely * estimate->own.likely)};
    balls.cells()[at] = ball.finite() ? ball : kUnknown;
  }
  smooth(balls);
  return balls;
}

double rms_of(const Balls& balls) {
  double squares = 0;
  for (const Ball& ball : balls.cells())
    squares += ball.mid * ball.mid / static_cast<double>(balls.cells().size());
  return std::sqrt(squares);
}

/// The error over the bound, with its sign. It is finite, so that sums of such are numbers.
double signed_ratio(double got, const Ball& ball) {
  constexpr double kFar = 1e100;
  if (got == ball.mid || ball.rad == kInfinity) return 0;
  const double ratio = (got - ball.mid) / ball.rad;
  return std::isnan(ratio) ? kFar : std::clamp(ratio, -kFar, kFar);
}

}  // namespace

Sensitivity::Sensitivity(const Case& subject, const Result& result, const Contract& contract,
                         const Graph* equations, Progress progress, int threads)
    : subject_(subject),
      contract_(contract),
      linearisation_(subject, result, contract_, equations, std::move(progress), threads),
      estimates_(linearisation_.estimates()) {
  for (const auto& [name, tensor] : result) {
    const auto found = estimates_.find(name);
    Bound& bound = bounds_.tensors[name];
    bound.balls = balls_around(found != estimates_.end() ? &found->second : nullptr, tensor);
    // Under a fast decay, whole rows are next to nothing beside the terms that they are made of.
    if (subject.layer->hides_state()) bound.cancelled.assign(tensor.rows(), rms_of(bound.balls));
  }
}

bool Sensitivity::applies(const Case& subject, const Graph* equations) {
  if (subject.layer->hides_state()) return true;
  if (!subject.layer->recurrent || subject.find("input")->rows() == 0) return false;
  for (const auto& [name, tensor] : subject.tensors) {
    for (Index at = 0; at < tensor.size(); ++at) {
      if (!std::isfinite(element(tensor, at))) return false;
    }
  }
  return equations == nullptr || Sites::interprets(*equations);
}

void Sensitivity::excuse(const Result& result, const Outlier& outlier) {
  Ball& ball = bounds_.tensors.at(*outlier.tensor).balls.cells()[outlier.at];
  ball.rad = 1.01 * std::abs(element(result.at(*outlier.tensor), outlier.at) - ball.mid);
  if (!ball.finite()) ball = kUnknown;
}

/// The worst first. Where a bound is as wide as the values, errors are no longer linear, and nothing is
/// outside.
std::vector<Sensitivity::Outlier> Sensitivity::outliers_in(const Result& result, Direction direction) {
  std::vector<Outlier> outliers;
  for (const auto& [name, bound] : bounds_.tensors) {
    if ((subject_.layer->tensor(name).role == Role::output) != (direction == Direction::forward)) continue;
    const std::vector<Ball>& balls = bound.balls.cells();
    const double scale = std::max(rms_of(bound.balls), std::min(0x1p24 * contract_.tiny, 0x1p-15));
    const Tensor& got = result.at(name);
    for (Index at = 0; at < got.size(); ++at) {
      const Outlier outlier{&name, at, std::abs(signed_ratio(element(got, at), balls[at]))};
      if (outlier.ratio <= 1) continue;
      const bool blind = balls[at].rad > kBlindResolution * std::max(scale, std::abs(balls[at].mid));
      blind ? excuse(result, outlier) : outliers.push_back(outlier);
    }
  }
  std::stable_sort(outliers.begin(), outliers.end(),
                   [](const Outlier& a, const Outlier& b) { return a.ratio > b.ratio; });
  return outliers;
}

/// Each weighs an element by its error's sign over its bound. `moved` gets what the result has done to each.
Probes Sensitivity::probes_for(const Result& result, const std::vector<Outlier>& outliers,
                               Lanes& moved) const {
  const double least = Radii(contract_).tiny;
  Probes probes;
  const auto weigh = [&](const std::string& name, Index at, const Lanes& shares) {
    Ball ball = bounds_.tensors.at(name).balls.cells()[at];
    // With less, an underflow alone would outweigh a ratio that is clamped.
    ball.rad = std::max(ball.rad, least);
    const double ratio = signed_ratio(element(result.at(name), at), ball);
    std::vector<Lanes>& weights = probes.try_emplace(name, result.at(name).size()).first->second;
    if (ratio == 0) return;
    add_scaled(weights[at], std::copysign(1 / ball.rad, ratio), shares);
    add_scaled(moved, std::abs(ratio), shares);
  };
  for (int lane = 0; lane < std::min<Index>(kSingles, std::ssize(outliers)); ++lane) {
    Lanes alone{};
    alone.at(lane) = 1;
    weigh(*outliers[lane].tensor, outliers[lane].at, alone);
  }
  const Outlier& worst = outliers.front();
  const Tensor& got = result.at(*worst.tensor);
  const Balls& balls = bounds_.tensors.at(*worst.tensor).balls;
  for (Index at = 0; at < got.size(); ++at) {
    const double share = std::abs(signed_ratio(element(got, at), balls.cells()[at])) / worst.ratio;
    const auto where = [](bool holds) { return holds ? 1.0 : 0.0; };
    weigh(*worst.tensor, at,
          {0, 0, 0, 0, where(at / got.columns() == worst.at / got.columns()),
           where(at % got.columns() == worst.at % got.columns()), where(share >= 1.0 / 3), share, 1});
  }
  return probes;
}

Verdict Sensitivity::weigh(const Result& result, Direction direction, bool certify) {
  const std::vector<Outlier> outliers = outliers_in(result, direction);
  if (outliers.empty()) return Verdict::pass;
  if (!certify) return Verdict::suspect;
  Lanes moved{};
  const Allowance allowance = linearisation_.allowance(probes_for(result, outliers, moved), estimates_);
  bool certain = false;
  bool unlikely = false;
  for (int lane = 0; lane < kLanes; ++lane) {
    certain = certain || moved.at(lane) > kCertainExcess * allowance.worst.at(lane);
    unlikely = unlikely || (lane < kSingles && moved.at(lane) > kSpreads * allowance.spread(lane));
  }
  if (!certain && !unlikely && std::ssize(outliers) > kSingles && outliers[kSingles].ratio > kMostByChance)
    return Verdict::inconclusive;
  // Beside a real miss, a tensor that is barely outside proves nothing of its own.
  std::map<const std::string*, double> worst;
  for (const Outlier& outlier : outliers) {
    const double most = worst.emplace(outlier.tensor, outlier.ratio).first->second;
    const bool barely = most <= kMostByChance && outlier.tensor != outliers.front().tensor;
    if (barely || !(certain || unlikely)) excuse(result, outlier);
  }
  return certain ? Verdict::fail : unlikely ? Verdict::suspect : Verdict::pass;
}

Bounds wide_sensitivity_bounds(const Case& subject, const std::vector<std::string>& names,
                               const Contract& contract) {
  const Sizes sizes = validate(subject);
  Result shapes;
  for (const std::string& name : names) {
    const TensorSpec& spec = subject.layer->tensor(name);
    shapes.try_emplace(name, type_of(spec, subject.dtype), subject.layer->shape_of(spec, sizes));
  }
  const JudgingScope scope;
  Bounds bounds = Sensitivity(subject, shapes, contract).bounds();
  for (auto& [name, bound] : bounds.tensors) {
    for (Ball& ball : bound.balls.cells()) ball.rad *= 4;
  }
  return bounds;
}

}  // namespace seqparity::oracle
