#include <algorithm>

#include "core/text.h"
#include "diagnosis/hypotheses.h"
#include "fuzz/classes.h"

namespace seqparity {

// Faults that need something besides the values: a way of calling, an option, an alignment or a width.

namespace diagnosis {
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
std::vector<Circumstance> options_of(const Case& subject, const Backend& backend) {
  const Vocabulary names(*subject.layer, backend.data_format.convention);
  std::vector<Circumstance> options;
  for (const AttributeSpec& spec : subject.layer->all_attributes()) {
    if (spec.is_default_in(subject.attributes) || spec.of_network) continue;
    options.push_back({{"backward_mishandles:" + spec.name,
                        text("forward is right; backward is wrong with ", spec.name, "=",
                             spec.value_in(subject.attributes), ", and right with ", spec.default_value())},
                       [spec](Case& c) { spec.set(c.attributes, spec.default_value()); }});
  }
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (spec.role != Role::input || !spec.optional || spec.rows != Rows::shared ||
        spec.content == Content::state || spec.content == Content::input_weight || spec.extra ||
        subject.find(spec.name) == nullptr)
      continue;
    // Zeros keep the parameter's own gradient in play.
    options.push_back(
        {{"backward_mishandles:" + spec.name,
          text("forward is right, but backward is wrong unless ", names.tensor(spec.name), " is zero"),
          spec.name},
         [&spec](Case& c) {
           if (const Tensor* old = c.find(spec.name))
             c.tensors[spec.name] = Tensor(old->dtype(), old->shape());
         }});
  }
  return options;
}

/// With rows that are multiples of 64 bytes, an aligned tensor is aligned in every row.
Case aligned_sibling(Reruns& reruns, const fuzz::Lengths& lengths) {
  Case aligned = reruns.sibling(16, "ordinary", lengths);
  aligned.placement = Placement::aligned;
  return aligned;
}

/// Whether the failing layout is harmless once every row is aligned.
bool is_right_when_aligned(Reruns& reruns) {
  const Case& failing = reruns.failing();
  return !reruns.fails(aligned_sibling(reruns, fuzz::lengths_of(failing)));
}

}  // namespace

std::optional<Explanation> try_alignment(Reruns& reruns) {
  const Case aligned = aligned_sibling(reruns, {2, 5, 3, 6, 1});
  Case misaligned = aligned;
  misaligned.placement = Placement::misaligned;
  if (reruns.fails(aligned) || !reruns.fails(misaligned) || !is_right_when_aligned(reruns))
    return std::nullopt;
  return Explanation{"needs_alignment", "it needs its tensors aligned to more than one element"};
}

std::optional<Explanation> try_ways_of_calling(Reruns& reruns) {
  for (const Circumstance& circumstance : circumstances()) {
    if (reruns.always_cures(circumstance.remove)) return circumstance.explanation;
  }
  return std::nullopt;
}

std::optional<Explanation> try_width_one(Reruns& reruns) {
  const Case& failing = reruns.failing();
  const std::string symbols = failing.layer->width_symbols();
  const bool width_is_free = failing.attributes.activation != Activation::sequence_softmax;
  if (symbols.size() > 1 || !width_is_free || validate(failing)[symbols[0]] != 1 ||
      !reruns.fails(reruns.sibling(1)))
    return std::nullopt;
  for (const Index width : {2, 3, 9, 17}) {
    if (reruns.fails(reruns.sibling(width))) return std::nullopt;
  }
  return Explanation{"width_one", "wrong only at width 1"};
}

/// Where a fault needs rare values or a rare layout, another option may only happen to miss the spot.
std::optional<Explanation> try_options(Reruns& reruns) {
  if (!reruns.fails_on_ordinary_cases() ||
      reruns.examine(reruns.witnesses().front()).judgement.forward != Verdict::pass)
    return std::nullopt;
  std::vector<Circumstance> options = options_of(reruns.failing(), reruns.backend());
  std::erase_if(options, [&](const Circumstance& option) { return !reruns.always_cures(option.remove); });
  return options.size() == 1 ? std::optional(options.front().explanation) : std::nullopt;
}

}  // namespace diagnosis

bool still_fits(const KernelAtHand& kernel, const Case& failing, const Explanation& cause) {
  using namespace diagnosis;
  Reruns reruns(kernel, failing);
  if (cause.id == "needs_alignment") return is_right_when_aligned(reruns);
  if (cause.id == "width_one") return contains(fuzz::classes_of(failing), "width:1");
  if (const std::optional<bool> fits = fits_by_lengths(reruns, cause.id)) return *fits;
  std::vector<Circumstance> removable = options_of(failing, kernel.backend);
  removable.insert(removable.end(), circumstances().begin(), circumstances().end());
  for (const Circumstance& circumstance : removable) {
    if (circumstance.explanation.id != cause.id) continue;
    Case changed = failing;
    circumstance.remove(changed);
    return changed != failing && reruns.is_right(changed);
  }
  const std::vector<Explanation> fitting =
      kernel.perform(failing, {.kind = Task::Kind::explain, .confirm = cause}).explanations;
  return std::any_of(fitting.begin(), fitting.end(),
                     [&](const Explanation& each) { return each.id == cause.id; });
}

}  // namespace seqparity
