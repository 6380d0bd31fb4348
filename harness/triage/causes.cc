#include "harness/triage/causes.h"

#include <algorithm>

#include "core/text.h"
#include "fuzz/classes.h"
#include "fuzz/generate.h"
#include "fuzz/values.h"

namespace seqparity {
namespace {

/// A way of calling that should not matter. If the failure goes away without it, it is the cause.
struct Circumstance {
  Explanation explanation;
  std::function<void(Case&)> remove;
};

void want_everything(Case& subject) {
  std::vector<std::string> all;
  for (const TensorSpec& spec : subject.layer->tensors) {
    const bool possible =
        spec.role == Role::output || (spec.role == Role::gradient && subject.wants_backward() &&
                                      subject.find(spec.gradient_of) != nullptr);
    if ((possible && subject.allows(spec)) || contains(subject.wanted, spec.name)) all.push_back(spec.name);
  }
  subject.wanted = all;
}

const std::vector<Circumstance>& circumstances() {
  static const std::vector<Circumstance> list = {
      {{"depends_on_threads", "it is right on one thread, and wrong on several"},
       [](Case& c) { c.threads = 1; }},
      {{"depends_on_mode", "it is right in training, and wrong in inference"},
       [](Case& c) { c.inference = false; }},
      {{"depends_on_wanted", "it is right only when more of its results are asked for"}, want_everything},
      {{"depends_on_accumulate",
        "it is right when it overwrites its gradients, and wrong when it adds to them"},
       [](Case& c) {
         c.accumulate = false;
         c.initial.clear();
       }},
  };
  return list;
}

/// The options of a case that backward alone may have overlooked: attributes, and parameters that may be
/// absent.
std::vector<Circumstance> options_of(const Case& subject) {
  std::vector<Circumstance> options;
  for (const AttributeSpec& spec : subject.layer->all_attributes()) {
    if (spec.is_default_in(subject.attributes)) continue;
    options.push_back(
        {{"backward_mishandles:" + spec.name,
          text("forward is right; backward is wrong with ", spec.name, "=", spec.value_in(subject.attributes),
               ", and right with ", spec.choices[spec.fallback])},
         [spec](Case& c) { spec.set(c.attributes, spec.default_value()); }});
  }
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (spec.role != Role::input || !spec.optional || spec.rows != Rows::shared ||
        spec.content == Content::state || spec.content == Content::input_weight ||
        subject.find(spec.name) == nullptr)
      continue;
    // Zeros keep the parameter's own gradient in play.
    options.push_back({{"backward_mishandles:" + spec.name,
                        text("forward is right, but backward is wrong unless ", spec.name, " is zero")},
                       [&spec](Case& c) {
                         if (const Tensor* old = c.find(spec.name))
                           c.tensors[spec.name] = Tensor(old->dtype(), old->shape());
                       }});
  }
  return options;
}

Case without_weights(Case subject) {
  for (auto& [name, tensor] : subject.tensors) {
    if (subject.layer->tensor(name).content == Content::weight)
      tensor = Tensor(tensor.dtype(), tensor.shape());
  }
  return subject;
}

bool is_right(CaseRunner& runner, const Case& subject, double timeout) {
  if (!is_valid(subject)) return false;
  const Outcome outcome = runner.ask(subject, {}, timeout).outcome;
  return outcome.skipped.empty() && !outcome.failed();
}

class Search {
 public:
  Search(const Backend& backend, CaseRunner& runner, const Case& failing, double timeout)
      : backend_(backend),
        runner_(runner),
        failing_(failing),
        timeout_(timeout),
        random_(fuzz::derived_seed(failing.seed, "cause")) {
    failing_.property.clear();
  }

  std::optional<Explanation> for_values() {
    if (!fails(failing_)) return std::nullopt;
    gather_siblings();
    // Explanations are tried on the fullest case, and must then account for all the others.
    for (const Explanation& explanation : fitting(witnesses_.front(), "")) {
      const auto fits = [&](const Case& other) { return !fitting(other, explanation.id).empty(); };
      if (std::all_of(witnesses_.begin() + 1, witnesses_.end(), fits) && is_believable(explanation))
        return explanation;
    }
    for (const Circumstance& circumstance : circumstances()) {
      if (always_cures(circumstance.remove)) return circumstance.explanation;
    }
    if (std::optional<Explanation> narrow = only_at_width_one()) return narrow;
    return only_with_one_option();
  }

  std::optional<Explanation> for_crash() {
    const Case aligned = aligned_sibling({2, 5, 3, 6, 1});
    Case misaligned = aligned;
    misaligned.placement = Placement::misaligned;
    if (fails(aligned) || !fails(misaligned) || !is_right_when_aligned()) return std::nullopt;
    return Explanation{"needs_alignment", "it needs its tensors aligned to more than one element"};
  }

  /// Whether the failing layout is harmless once every row is aligned.
  bool is_right_when_aligned() {
    return !fails(aligned_sibling(fuzz::lengths_of(failing_, failing_.layer->tensors.front())));
  }

 private:
  /// With rows that are multiples of 64 bytes, an aligned tensor is aligned in every row.
  Case aligned_sibling(const fuzz::Lengths& lengths) {
    Case aligned = sibling("16", "ordinary", lengths);
    aligned.placement = Placement::aligned;
    return aligned;
  }

  bool fails(const Case& subject) { return runner_.ask(subject, {}, timeout_).outcome.failed(); }

  std::vector<Explanation> fitting(const Case& subject, const std::string& only) {
    std::vector<Explanation> explanations;
    for (const Finding& finding :
         runner_.ask(subject, {.kind = Task::Kind::explain, .only = only}, timeout_).outcome.findings) {
      if (only.empty() ? !finding.explanation.empty() : finding.explanation == only)
        explanations.push_back({finding.explanation, finding.diagnosis});
    }
    return explanations;
  }

  Case sibling(const std::string& width, const std::string& data,
               const fuzz::Lengths& lengths = {2, 5, 3, 6, 1}) {
    fuzz::CaseRequest request = fuzz::request_like(failing_);
    request.classes["width"] = width;
    request.classes["data"] = data;
    request.lengths = lengths;
    if (lengths.empty()) request.classes["layout"] = "no_sequences";
    request.support = backend_.support_for(*failing_.layer, failing_.dtype);
    Case drawn = fuzz::generate(*failing_.layer, failing_.dtype, request, random_);
    drawn.contract = failing_.contract;
    drawn.wanted = failing_.wanted;
    std::erase_if(drawn.initial,
                  [&](const auto& entry) { return !contains(drawn.wanted_names(), entry.first); });
    return without_withheld(backend_, drawn);
  }

  Case with_ordinary_values(Case subject) {
    subject.data = "ordinary";
    fuzz::fill_values(subject, {}, false, random_);
    return subject;
  }

  /// Failing cases like this one, the fullest first.
  void gather_siblings() {
    const std::string width = text(validate(failing_)[failing_.layer->width_symbols().front()]);
    const auto keep_if_failing = [&](const Case& drawn) {
      if (fails(drawn)) witnesses_.push_back(drawn);
    };
    if (width.size() < 3 || failing_.layer->recurrent)
      keep_if_failing(sibling(width == "1" || width == "2" ? "5" : width, "ordinary"));
    keep_if_failing(sibling("7", "ordinary", {4, 1, 3, 5, 2, 3}));
    fails_on_ordinary_cases_ = witnesses_.size() == 2;
    if (witnesses_.empty()) keep_if_failing(sibling("5", "ordinary", {2, 0, 4, 0, 3}));
    if (witnesses_.empty() && !failing_.data.empty() && failing_.data != "simplified") {
      // The fault needs this layout, width or kind of values.
      for (int i = 0; i < 2; ++i) {
        Case redrawn = failing_;
        fuzz::fill_values(redrawn, {}, false, random_);
        keep_if_failing(redrawn);
      }
    }
    witnesses_.push_back(failing_);
  }

  template <class Change>
  bool always_cures(const Change& change) {
    return std::all_of(witnesses_.begin(), witnesses_.end(), [&](const Case& witness) {
      Case changed = witness;
      change(changed);
      changed = without_withheld(backend_, changed);
      return changed != witness && is_right(runner_, changed, timeout_);
    });
  }

  /// A coarse activation also meets a coarser contract, and the other way round. Only the former is gone
  /// when the layer has no sigmoid or tanh.
  bool is_believable(const Explanation& explanation) {
    // In a large batch, the sequences that go wrong may be empty by chance.
    if (explanation.id == "empty_sequences") return fails(sibling("5", "ordinary", {0, 2, 0, 3, 0}));
    // Two functions may agree on special values, but another attribute would show on ordinary ones too.
    if (explanation.id.starts_with("attribute:")) return fails(with_ordinary_values(witnesses_.front()));
    const bool about_activations = explanation.id == "activation_error";
    if (!about_activations && !explanation.id.starts_with("contract:")) return true;
    // A small term that a product loses can pass for an error in the activation after it.
    if (about_activations && failing_.layer->recurrent && !fails(without_weights(witnesses_.front())) &&
        !fails(without_weights(sibling("33", "sweep"))))
      return false;
    if (explanation.id == "contract:tf32" && !only_products_are_wrong()) return false;
    // A kernel that does meet the looser contract also meets it on long sums.
    const Case wide = sibling("129", "ordinary", {2, 3, 1, 3});
    if (fails(wide) && fitting(wide, explanation.id).empty()) return false;
    Case linear = sibling("17", "ordinary", {2, 3, 1, 3});
    for (const AttributeSpec& spec : linear.layer->attributes) {
      if (spec.name.ends_with("activation")) linear.attributes.choose(spec.name, 0);
    }
    if (backend_.reason_to_skip(linear)) return true;
    return fails(linear) != about_activations;
  }

  /// With zero weights, no product is left but those that give the weights' gradients.
  bool only_products_are_wrong() {
    if (!failing_.layer->recurrent || failing_.find("input_weight") != nullptr) return true;
    const Case bare = without_weights(sibling("17", "ordinary"));
    const std::vector<TensorJudgement> tensors = runner_.ask(bare, {}, timeout_).outcome.judgement.tensors;
    return std::all_of(tensors.begin(), tensors.end(), [&](const TensorJudgement& tensor) {
      return tensor.verdict != Verdict::fail || bare.layer->tensor(tensor.name).content == Content::weight;
    });
  }

  /// Where a fault needs rare values or a rare layout, another option may only happen to miss the spot.
  std::optional<Explanation> only_with_one_option() {
    const auto forward_passes = [&](const Case& witness) {
      return runner_.ask(witness, {}, timeout_).outcome.judgement.forward == Verdict::pass;
    };
    if (!fails_on_ordinary_cases_ || !forward_passes(witnesses_.front())) return std::nullopt;
    std::vector<Circumstance> options = options_of(failing_);
    std::erase_if(options, [&](const Circumstance& option) { return !always_cures(option.remove); });
    return options.size() == 1 ? std::optional(options.front().explanation) : std::nullopt;
  }

  std::optional<Explanation> only_at_width_one() {
    const std::string symbols = failing_.layer->width_symbols();
    const bool width_is_free = failing_.attributes.activation != Activation::sequence_softmax;
    if (symbols.size() > 1 || !width_is_free || validate(failing_)[symbols[0]] != 1 ||
        !fails(sibling("1", "ordinary")))
      return std::nullopt;
    for (const char* width : {"2", "3", "9", "17"}) {
      if (fails(sibling(width, "ordinary"))) return std::nullopt;
    }
    return Explanation{"width_one", "wrong only at width 1"};
  }

  const Backend& backend_;
  CaseRunner& runner_;
  Case failing_;
  double timeout_;
  fuzz::Random random_;
  std::vector<Case> witnesses_;
  bool fails_on_ordinary_cases_ = false;
};

}  // namespace

std::optional<Explanation> find_cause(const Backend& backend, CaseRunner& runner, const Case& failing,
                                      const Finding& finding, double timeout) {
  if (failing.property == "large_indices") return std::nullopt;
  Search search(backend, runner, failing, timeout);
  return finding.property == "no_crash" ? search.for_crash() : search.for_values();
}

bool still_fits(const Backend& backend, CaseRunner& runner, const Case& failing, const Explanation& cause,
                double timeout) {
  if (cause.id == "needs_alignment") return Search(backend, runner, failing, timeout).is_right_when_aligned();
  if (cause.id == "width_one") return contains(fuzz::classes_of(failing), "width:1");
  std::vector<Circumstance> removable = options_of(failing);
  removable.insert(removable.end(), circumstances().begin(), circumstances().end());
  for (const Circumstance& circumstance : removable) {
    if (circumstance.explanation.words != cause.words) continue;
    Case changed = failing;
    circumstance.remove(changed);
    return changed != failing && is_right(runner, changed, timeout);
  }
  const Outcome outcome =
      runner.ask(failing, {.kind = Task::Kind::explain, .only = cause.id}, timeout).outcome;
  return std::any_of(outcome.findings.begin(), outcome.findings.end(),
                     [&](const Finding& finding) { return finding.explanation == cause.id; });
}

}  // namespace seqparity
