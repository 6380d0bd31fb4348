#include "diagnosis/reruns.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "fuzz/classes.h"
#include "fuzz/matrix_state.h"
#include "fuzz/values.h"

namespace seqparity::diagnosis {
namespace {

Case with_zeros_for(Content content, Case subject) {
  for (auto& [name, tensor] : subject.tensors) {
    if (subject.layer->tensor(name).content == content) tensor = Tensor(tensor.dtype(), tensor.shape());
  }
  return subject;
}

Case without_weights(Case subject) { return with_zeros_for(Content::weight, std::move(subject)); }

/// With so few digits that no rounding of an operand changes them.
Case with_short_numbers(Case subject) {
  for (auto& [name, tensor] : subject.tensors) {
    for (Index i = 0; tensor.dtype() != DType::int64 && i < tensor.size(); ++i)
      tensor.set(i, std::round(32 * tensor.get(i)) / 32);
  }
  return subject;
}

}  // namespace

Reruns::Reruns(const KernelAtHand& kernel, Case failing)
    : random(fuzz::derived_seed(failing.seed, "cause")), kernel_(kernel), failing_(std::move(failing)) {
  failing_.property.clear();
}

bool Reruns::is_right(const Case& subject) const {
  if (!is_valid(subject)) return false;
  const Outcome outcome = examine(subject);
  return outcome.skipped.empty() && !outcome.failed();
}

Case Reruns::drawn(fuzz::CaseRequest request, Index width, const std::string& data,
                   const fuzz::Lengths& lengths) {
  request.classes["width"] = text(width);
  request.classes["data"] = data;
  request.lengths = lengths;
  if (lengths.empty()) request.classes["layout"] = "no_sequences";
  request.support = backend().support_for(*failing_.layer, failing_.dtype);
  if (request.support->limits.fixed_weights) request.weights = &failing_;
  Case subject = fuzz::generate(*failing_.layer, failing_.dtype, request, random);
  subject.contract = failing_.contract;
  subject.wanted = failing_.wanted;
  std::erase_if(subject.wanted,
                [&](const std::string& name) { return !subject.allows(subject.layer->tensor(name)); });
  std::erase_if(subject.initial,
                [&](const auto& entry) { return !contains(subject.wanted_names(), entry.first); });
  return without_withheld(backend(), subject);
}

Case Reruns::sibling(Index width, const std::string& data, const fuzz::Lengths& lengths) {
  return drawn(fuzz::request_like(failing_), width, data, lengths);
}

Case Reruns::plain_sibling(const fuzz::Lengths& lengths) {
  const Layer& layer = *failing_.layer;
  fuzz::CaseRequest request = fuzz::request_like(failing_);
  for (const AttributeSpec& spec : layer.attributes) {
    if (spec.kind == AttributeSpec::Kind::activation) request.classes[spec.name] = spec.default_value();
  }
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.role == Role::input && spec.optional && !spec.extra && spec.name != layer.stream_state)
      request.classes[spec.name] = spec.content == Content::input_weight ? "absent" : "random";
  }
  if (failing_.has_upstream()) request.classes["upstream"] = "all";
  return drawn(request, 5, "ordinary", lengths);
}

bool Reruns::gather_witnesses() {
  constexpr Index kWide = 100;
  if (!fails(failing_)) return false;
  const Index width = validate(failing_)[failing_.layer->width_symbols().front()];
  const auto keep_if_failing = [&](const Case& subject) {
    if (fails(subject)) witnesses_.push_back(subject);
  };
  if (width < kWide || failing_.layer->recurrent) keep_if_failing(sibling(width <= 2 ? 5 : width));
  keep_if_failing(sibling(7, "ordinary", {4, 1, 3, 5, 2, 3}));
  fails_on_ordinary_cases_ = witnesses_.size() == 2;
  if (witnesses_.empty()) keep_if_failing(sibling(5, "ordinary", {2, 0, 4, 0, 3}));
  if (witnesses_.empty() && !failing_.data.empty() && failing_.data != "simplified") {
    // The fault needs this layout, width or kind of values.
    for (int i = 0; i < 2; ++i) {
      Case redrawn = failing_;
      fuzz::fill_values(redrawn, {}, false, random);
      keep_if_failing(redrawn);
    }
  }
  witnesses_.push_back(failing_);
  return true;
}

/// An edit must be the same one, where a case has the same equations.
bool Reruns::fits(const Case& subject, const Explanation& explanation) const {
  const std::vector<Explanation> fitting =
      kernel_.perform(subject, {.kind = Task::Kind::explain, .confirm = explanation}).explanations;
  return std::any_of(fitting.begin(), fitting.end(), [&](const Explanation& other) {
    return other.id == explanation.id && other.edit == explanation.edit;
  });
}

std::optional<Explanation> Reruns::fitting_all_witnesses() {
  const auto explanations_of = [&](const Case& subject) {
    return kernel_.perform(subject, {.kind = Task::Kind::explain}).explanations;
  };
  std::vector<Explanation> fitting = explanations_of(witnesses_.front());
  std::optional<Case> plain;
  const auto is_vague = [](const Explanation& each) {
    return each.edit || each.tentative || each.id.empty();
  };
  if (fitting.empty() || is_vague(fitting.front())) {
    plain = plain_sibling({2, 4, 3, 1});
    std::vector<Explanation> better = explanations_of(*plain);
    std::erase_if(better, [](const Explanation& each) { return !each.edit && !each.id.empty(); });
    fitting.insert(fitting.begin(), better.begin(), better.end());
    std::stable_partition(fitting.begin(), fitting.end(),
                          [](const Explanation& each) { return !each.id.empty(); });
  }
  for (const Explanation& explanation : fitting) {
    if (explanation.id.empty()) return explanation;
    // With other functions, an edit is written otherwise.
    const auto accounts_for = [&](const Case& other) {
      return fits(other, explanation) ||
             (explanation.edit && plain && other.attributes != plain->attributes &&
              still_fits(kernel_, other, explanation));
    };
    if (!std::all_of(witnesses_.begin() + (explanation.edit ? 0 : 1), witnesses_.end(), accounts_for))
      continue;
    if (is_believable(explanation)) return explanation.error > 0 ? at_its_largest(explanation) : explanation;
  }
  return std::nullopt;
}

/// One case meets an activation at few points, and other errors of the same step may hide its own.
Explanation Reruns::at_its_largest(Explanation explanation) {
  std::vector<Case> cases = {sibling(33, "sweep"), sibling(9, "sweep"), without_weights(sibling(33))};
  cases.insert(cases.end(), witnesses_.begin(), witnesses_.end());
  for (const Case& subject : cases) {
    const Outcome outcome = kernel_.perform(subject, {.kind = Task::Kind::explain, .confirm = explanation});
    for (const Explanation& other : outcome.explanations) {
      if (other.error > explanation.error) explanation = other;
    }
  }
  return explanation;
}

bool Reruns::always_cures(const std::function<void(Case&)>& change) const {
  return std::all_of(witnesses_.begin(), witnesses_.end(), [&](const Case& witness) {
    Case changed = witness;
    change(changed);
    changed = without_withheld(backend(), changed);
    return changed != witness && is_right(changed);
  });
}

/// A coarse activation also meets a coarser contract, and the other way round. Only the former is gone when
/// the layer has no sigmoid or tanh.
bool Reruns::is_believable(const Explanation& explanation) {
  // In a large batch, the sequences that go wrong may be empty by chance.
  if (explanation.id == "empty_sequences") return fails(sibling(5, "ordinary", {0, 2, 0, 3, 0}));
  if (failing_.layer->chunk_equations != nullptr) {
    // Other faults look like these within two chunks, or where the last chunk is full.
    const auto longer = [&] {
      return sibling(4, "chunk_ends", {std::ranges::max(fuzz::lengths_of(failing_)) + 67});
    };
    if (explanation.id == "last_steps") return !is_right(longer());
    if (explanation.id == "state_not_carried") {
      const Case subject = longer();
      return !fails(subject) || fits(subject, explanation);
    }
  }
  // Either rounding passes for the other, but sums of zeros are exact.
  if (explanation.id.starts_with("narrow:"))
    return fails(with_zeros_for(Content::log_decay, witnesses_.front())) ==
           (explanation.id == "narrow:state");
  if (explanation.id == "contract:chunk" || explanation.id == "attribute:epsilon") return true;
  // Two functions may agree on special values, but another attribute or equation would show on ordinary ones
  // too.
  const bool is_ignored = failing_.layer->hides_state() && explanation.id.starts_with("ignored:");
  if (explanation.id.starts_with("attribute:") || explanation.edit || is_ignored) {
    Case ordinary = witnesses_.front();
    // In 16 bits, a small error shows only on exact values.
    if (!ordinary.layer->hides_state() || !fuzz::is_drawn_exact(ordinary)) ordinary.data = "ordinary";
    fuzz::fill_values(ordinary, {}, false, random);
    return fails(ordinary) && (!explanation.edit || still_fits(kernel_, ordinary, explanation));
  }
  const bool about_activations = explanation.id == "activation_error";
  if (!about_activations && !explanation.id.starts_with("contract:")) return true;
  // A small term that a product loses can pass for an error in the activation after it.
  if (about_activations && failing_.layer->recurrent && !fails(without_weights(witnesses_.front())) &&
      !fails(without_weights(sibling(33, "sweep"))))
    return false;
  if (explanation.id == "contract:tf32" && !failing_.layer->hides_state() && !only_products_are_wrong())
    return false;
  // A kernel that does meet the looser contract also meets it on long sums.
  const Case wide = sibling(129, "ordinary", {2, 3, 1, 3});
  if (fails(wide) && !fits(wide, explanation)) return false;
  Case linear = sibling(17, "ordinary", {2, 3, 1, 3});
  for (const AttributeSpec& spec : linear.layer->attributes) {
    if (spec.kind == AttributeSpec::Kind::activation) spec.set(linear.attributes, "identity");
  }
  if (backend().reason_to_skip(linear)) return true;
  return fails(linear) != about_activations;
}

/// With zero weights and short inputs, no product rounds an operand but those that give the weights'
/// gradients.
bool Reruns::only_products_are_wrong() {
  const Case bare = with_short_numbers(without_weights(sibling(17)));
  const std::vector<TensorJudgement> tensors = examine(bare).judgement.tensors;
  return std::none_of(tensors.begin(), tensors.end(), [&](const TensorJudgement& tensor) {
    const bool from_a_product = bare.layer->tensor(tensor.name).rows == Rows::shared ||
                                bare.find("projection_weight") != nullptr || bare.layer->depth() > 1 ||
                                (tensor.name == "grad_input" && bare.find("input_weight") != nullptr);
    return tensor.verdict == Verdict::fail && !from_a_product;
  });
}

}  // namespace seqparity::diagnosis
