#include "oracle/judge.h"

#include "core/error.h"
#include "oracle/resolution.h"
#include "oracle/sensitivity/sensitivity.h"

namespace seqparity {
namespace {

using oracle::Bounds;

/// With each element's answer that lies further from its bound's middle.
Result worse_answers(Result result, const Result& second, const Bounds& bounds) {
  for (const auto& [name, other] : second) {
    Tensor& tensor = result.at(name);
    if (tensor == other) continue;
    tensor = tensor.converted(DType::float64);
    for (Index at = 0; at < tensor.size(); ++at) {
      const oracle::Ball& ball = bounds.tensors.at(name).balls.cells()[at];
      if (error_over_bound(other.get(at), ball) > error_over_bound(tensor.get(at), ball))
        tensor.set(at, other.get(at));
    }
  }
  return result;
}

class Judge {
 public:
  Judge(const Case& subject, const Result& result, const Contract& contract, const JudgeOptions& options)
      : subject_(subject), result_(result), contract_(contract), options_(options) {}

  Judgement run() {
    if (subject_.layer->hides_state()) return by_sensitivity();
    const bool has_sensitivity =
        options_.sensitivity && oracle::Sensitivity::applies(subject_, options_.equations) &&
        (subject_.layer->is_network() || oracle::Linearisation::memory(subject_) <= options_.max_memory);
    if (has_sensitivity && balls_are_hopeless()) return by_sensitivity();
    Judgement judgement = by_steps(false);
    if (judgement.worst() == Verdict::fail) return judgement;
    if (options_.random_data && !contract_.biased() && !subject_.layer->is_network()) add_suspects(judgement);
    if (has_sensitivity && std::any_of(judgement.tensors.begin(), judgement.tensors.end(),
                                       [&](const TensorJudgement& tensor) { return is_coarse(tensor); }))
      sharpen(judgement);
    summarise(subject_, judgement);
    return judgement;
  }

 private:
  /// Without anchors they widen at every step.
  bool balls_are_hopeless() const {
    constexpr Index kMostSteps = 24;
    return subject_.layer->depth() > 1 &&
           subject_.find("input")->rows() > kMostSteps * sequence_count(subject_);
  }

  /// A user's one case deserves the sharpest verdict. Among drawn ones, short cases give that.
  bool is_coarse(const TensorJudgement& tensor) const {
    constexpr double kMuchFiner = 30;
    if (tensor.elements == 0 || tensor.all_zero)
      return tensor.elements > 0 && tensor.verdict == Verdict::inconclusive;
    return tensor.resolution > contract_.coarsest / (subject_.data.empty() ? kMuchFiner : 1);
  }

  const Result& answers(const Bounds& bounds) {
    if (options_.second_answers == nullptr) return result_;
    return mixed_ = worse_answers(result_, *options_.second_answers, bounds);
  }

  Judgement by_steps(bool likely) {
    std::vector<std::string> names;
    names.reserve(result_.size());
    for (const auto& [name, tensor] : result_) names.push_back(name);
    const Bounds bounds =
        options_.equations != nullptr
            ? oracle::bounds_for(*options_.equations, subject_, names, result_, contract_, likely)
            : oracle::bounds_for(subject_, names, result_, contract_, likely);
    return compare(subject_, answers(bounds), bounds, contract_);
  }

  void add_suspects(Judgement& judgement) {
    const Judgement likely = by_steps(true);
    for (std::size_t i = 0; i < likely.tensors.size(); ++i) {
      if (likely.tensors[i].verdict != Verdict::fail) continue;
      judgement.tensors[i].verdict = Verdict::suspect;
      judgement.tensors[i].first = likely.tensors[i].worst;
    }
  }

  int slices_at_once() const {
    if (options_.threads <= 1 || !subject_.layer->hides_state()) return 1;
    const double fitting = options_.max_memory / judging_memory(subject_, contract_.name);
    return static_cast<int>(std::clamp<double>(fitting, 1, options_.threads));
  }

  Judgement by_sensitivity() {
    // Narrower products are too small to share.
    constexpr Index kSharedWidth = 128;
    const oracle::JudgingScope scope(validate(subject_)['D'] >= kSharedWidth ? options_.threads : 1);
    oracle::Sensitivity sensitivity(subject_, result_, contract_, options_.equations, options_.progress,
                                    slices_at_once());
    const Result& got = answers(sensitivity.bounds());
    const Verdict forward = sensitivity.weigh(got, Direction::forward, options_.certify);
    const Verdict backward =
        sensitivity.weigh(got, Direction::backward, options_.certify && forward != Verdict::fail);

    Judgement judgement = compare(subject_, got, sensitivity.bounds(), contract_);
    for (TensorJudgement& tensor : judgement.tensors) {
      tensor.by_sensitivity = true;
      // However exact the case, storing a result in 16 bits hides a smaller error.
      if (subject_.layer->hides_state() && !tensor.all_zero &&
          subject_.layer->tensor(tensor.name).content != Content::state)
        tensor.resolution = std::max(tensor.resolution, contract_.elem);
      if (tensor.verdict != Verdict::fail) continue;
      tensor.verdict =
          tensor.direction == Direction::forward || forward == Verdict::fail ? forward : backward;
      if (tensor.verdict == Verdict::suspect && tensor.resolution > oracle::kBlindResolution)
        tensor.verdict = Verdict::inconclusive;
    }
    judgement.judgeable_steps = sensitivity.judgeable_steps();
    summarise(subject_, judgement);
    return judgement;
  }

  /// A pass by the step-anchored bound is proved, so it stands unless it is coarse.
  void sharpen(Judgement& judgement) {
    Judgement other = by_sensitivity();
    judgement.judgeable_steps = other.judgeable_steps;
    for (std::size_t i = 0; i < other.tensors.size(); ++i) {
      TensorJudgement& own = judgement.tensors[i];
      TensorJudgement& sharper = other.tensors[i];
      const bool replaces = sharper.verdict >= Verdict::suspect
                                ? sharper.verdict >= own.verdict
                                : own.verdict != Verdict::suspect && sharper.resolution < own.resolution;
      if (is_coarse(own) && replaces) own = std::move(sharper);
    }
  }

  const Case& subject_;
  const Result& result_;
  const Contract& contract_;
  const JudgeOptions& options_;
  Result mixed_;
};

}  // namespace

Judgement judge(const Case& subject, const Result& result, const Contract& contract,
                const JudgeOptions& options) {
  if (subject.attributes.dropout && !subject.inference) {
    throw Error(
        "with dropout, a result depends on a mask that only the kernel knows: judge a result of inference, "
        "with inference=true, "
        "or check the kernel itself");
  }
  return Judge(subject, result, contract, options).run();
}

oracle::Balls bounds_behind(const TensorJudgement& tensor, const Case& subject, const Result& result,
                            const Contract& contract) {
  if (!tensor.by_sensitivity)
    return oracle::bounds_for(subject, {tensor.name}, result, contract).tensors.at(tensor.name).balls;
  const oracle::JudgingScope scope;
  Result needed = result;
  std::erase_if(needed, [&](const auto& entry) {
    return entry.first != tensor.name &&
           (subject.layer->hides_state() || subject.layer->tensor(entry.first).rows != Rows::ragged);
  });
  if (tensor.direction == Direction::forward) needed.erase("grad_input");
  return oracle::Sensitivity(subject, needed, contract).bounds().tensors.at(tensor.name).balls;
}

double elements_of(const Case& subject) {
  const Sizes sizes = validate(subject);
  double elements = 0;
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (subject.find(spec.name) == nullptr && !contains(subject.wanted_names(), spec.name)) continue;
    double count = 1;
    for (const Index extent : subject.layer->shape_of(spec, sizes)) count *= static_cast<double>(extent);
    elements += count;
  }
  return elements;
}

double judging_memory(const Case& subject, std::string_view declared) {
  // A ball for each element, with the gates, operands and sums behind it.
  constexpr double kBytesPerElement = 64;
  const bool needs_sensitivity = subject.layer->is_network() || subject.layer->hides_state();
  return kBytesPerElement * elements_of(subject) +
         (needs_sensitivity ? oracle::Slices::memory(subject, contract_for(subject, declared)) : 0);
}

}  // namespace seqparity
