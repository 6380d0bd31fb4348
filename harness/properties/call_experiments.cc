#include <algorithm>

#include "core/text.h"
#include "fuzz/classes.h"
#include "fuzz/generate.h"
#include "harness/properties/experiments.h"
#include "harness/worker/task.h"

namespace seqparity::experiments {
namespace {

Cause unrepeatable() { return {"not_repeatable", "the same call gives another result"}; }

/// Whether all that `again` holds is as in the first result.
bool repeats_result(const CheckedCase& checked, const Result& again) {
  return std::all_of(again.begin(), again.end(), [&](const auto& entry) {
    return checked.result.contains(entry.first) && checked.result.at(entry.first) == entry.second;
  });
}

/// Requires the bound of another way to make the subject's call, and measures a claim on it.
void compare_call(CheckedCase& checked, const std::string& property, Claim claim, const Case& related,
                  const Result& again, const std::string& when, const Cause& cause) {
  checked.held(property);
  if (repeats_result(checked, again) || checked.require_bound(property, related, again, when, cause))
    checked.compare_bits(claim, checked.result, again, when, cause);
}

/// The same tensors, but with one row of each ragged input given to a neighbouring sequence.
Case with_moved_boundaries(const Case& subject, fuzz::Random& random) {
  Case moved = subject;
  for (auto& [name, tensor] : moved.tensors) {
    if (!subject.layer->tensor(name).integer() || tensor.size() < 3) continue;
    const Offsets old = tensor.indices();
    std::vector<Index> offsets(old.begin(), old.end());
    const Index at = random.between(1, std::ssize(offsets) - 2);
    offsets[at] =
        offsets[at] < offsets[at + 1] ? offsets[at] + 1 : std::max(offsets[at] - 1, offsets[at - 1]);
    tensor = Tensor::of_indices(offsets);
  }
  return moved;
}

/// With another value for each attribute that the tensors and the backend leave free.
Case with_other_attributes(CheckedCase& checked) {
  Case other = checked.subject;
  for (const AttributeSpec& spec : other.layer->attributes) {
    std::vector<std::string> choices = spec.choices;
    std::erase(choices, spec.value_in(other.attributes));
    checked.random.shuffle(choices);
    for (const std::string& choice : choices) {
      Case changed = other;
      spec.set(changed.attributes, choice);
      if (!is_valid(changed) || checked.backend.reason_to_skip(changed)) continue;
      other = std::move(changed);
      break;
    }
  }
  return other;
}

/// A new case of the subject's layer and type, for the same backend.
Case drawn_for(CheckedCase& checked, fuzz::CaseRequest request) {
  const Case& subject = checked.subject;
  request.support = checked.backend.support_for(*subject.layer, subject.dtype);
  if (checked.limits().fixed_weights) request.weights = &subject;
  Case other = fuzz::generate(*subject.layer, subject.dtype, request, checked.random);
  other.contract = subject.contract;
  if (!request.support->backward) drop_backward(other);
  return without_withheld(checked.backend, std::move(other));
}

/// With its sequences twice over, or else only the first, so that nothing kept from the last call fits it.
bool is_wrong_in_another_shape(CheckedCase& checked, const Case& subject) {
  const std::vector<fuzz::Piece> pieces = fuzz::pieces_of(subject);
  std::vector<fuzz::Piece> twice;
  for (const fuzz::Piece& piece : pieces) twice.insert(twice.end(), 2, piece);
  Case other = fuzz::cut(subject, twice);
  if (checked.backend.reason_to_skip(other))
    other = fuzz::cut(subject, {pieces.begin(), pieces.begin() + (pieces.empty() ? 0 : 1)});
  return !checked.backend.reason_to_skip(other) &&
         checked.judging.judge(other, checked.run(other)).worst() == Verdict::fail;
}

/// Runs in the first run's memory, with another case's values.
Result run_in_place(CheckedCase& checked, const Case& other, bool only_backward) {
  checked.first_run.change_values(other);
  Result result = only_backward ? checked.first_run.run_backward_again() : checked.first_run.run();
  checked.first_run.change_values(checked.subject);
  checked.note_findings(checked.first_run);
  return result;
}

/// Requires that a change from `before` to `after` in the first run's memory is seen.
bool sees_change(CheckedCase& checked, const Case& before, const Case& after, const std::string& when) {
  const Result result = run_in_place(checked, after, false);
  checked.held("weights_in_place");
  if (checked.judging.judge(after, result).worst() != Verdict::fail) return true;

  // The failure is about the change only if the old values of some kind of tensor explain it. Zeros would
  // also explain a tensor that is ignored.
  const auto old_values_fit = [&](const auto& entry) {
    const Content content = after.layer->tensor(entry.first).content;
    Case stale = after;
    for (const auto& [name, old] : before.tensors) {
      if (after.layer->tensor(name).content != content) continue;
      if (old == Tensor(old.dtype(), old.shape())) return false;
      stale.tensors[name] = old;
    }
    return checked.judging.judge(stale, result).worst() < Verdict::fail;
  };
  const bool is_stale = std::any_of(before.tensors.begin(), before.tensors.end(), old_values_fit);
  return checked.require_bound(
      "weights_in_place", after, result, when,
      is_stale
          ? Cause{"stale_weights", "it keeps using values that were changed in place since an earlier call"}
          : Cause());
}

}  // namespace

void repeated_calls(CheckedCase& checked) {
  const Case& subject = checked.subject;
  const Cause survives{"state_survives", "something of an earlier call reaches a later one"};
  // A call that is wrong, not just different, has inherited something from an earlier one.
  const auto again = [&](const std::string& when) {
    const Result result = checked.run(subject);
    if (checked.require_bound("repeated_calls", subject, result, when, survives)) {
      checked.compare_bits(Claim::rerun, checked.result, result, when, unrepeatable());
    }
    return !checked.outcome.failed();
  };
  if (!again("on a second call")) return;

  const auto between = [&](const Case& other, const std::string& what) {
    if (other == subject || checked.backend.reason_to_skip(other)) return true;
    const Result result = checked.run(other);
    // It may be wrong for a reason of its own, unless it repeats the earlier result and is right in another
    // shape.
    const bool repeats = result == checked.result && !is_wrong_in_another_shape(checked, other);
    return checked.require_bound("repeated_calls", other, result, "in a later call " + what,
                                 repeats ? survives : Cause()) &&
           again("after a call " + what);
  };
  if (!between(checked.with_other_values(), "with other values")) return;
  // What is cached by sizes or addresses does not see the boundaries move, or the attributes change.
  if (!between(with_moved_boundaries(subject, checked.random), "with the same shapes but other lengths") ||
      !between(with_other_attributes(checked), "with the same tensors but other attributes"))
    return;

  // A workspace may grow with the rows alone.
  fuzz::CaseRequest wider{.lengths = fuzz::lengths_of(subject)};
  for (const char symbol : subject.layer->width_symbols())
    wider.widths[symbol] = std::min<Index>(validate(subject)[symbol], 40) + 9;
  if (!between(drawn_for(checked, wider), "with the same rows but more columns")) return;

  // Scratch memory that outlives a call then holds NaNs, and holds them beyond what the subject uses.
  fuzz::CaseRequest request{{{"data", checked.limits().finite_inputs ? "huge" : "special"},
                             {"layout", "over_16_sequences"},
                             {"upstream", "all"},
                             {"wanted", "default"}}};
  const char symbol = subject.layer->width_symbols().front();
  request.classes["width"] = text(std::min<Index>(validate(subject)[symbol], 64));
  const Case other = drawn_for(checked, request);
  if (checked.backend.reason_to_skip(other)) return;
  checked.run(other);
  again(checked.limits().finite_inputs ? "after a larger call" : "after a larger call with NaNs");
}

void weights_in_place(CheckedCase& checked) {
  const Case other = checked.with_other_values();
  if (!sees_change(checked, checked.subject, other, "after the values changed in place") ||
      checked.limits().fixed_weights)
    return;

  // A cache may look at a few elements to tell whether a tensor has changed.
  Case touched = other;
  for (auto& [name, tensor] : touched.tensors) {
    const TensorSpec& spec = other.layer->tensor(name);
    if (spec.role != Role::input || spec.rows != Rows::shared || spec.integer() || tensor.size() < 3)
      continue;
    const Index at = checked.random.between(1, tensor.size() - 2);
    tensor.set(at, tensor.get(at) + 0.25);
  }
  if (touched != other)
    sees_change(checked, other, touched, "after one element of each parameter changed in place");
}

void backward_twice(CheckedCase& checked) {
  if (!checked.subject.wants_backward()) return;
  const auto again = [&](const std::string& when, const Cause& cause) {
    const Result result = checked.first_run.run_backward_again();
    checked.note_findings(checked.first_run);
    if (checked.require_bound("backward_twice", checked.subject, result, when, cause))
      checked.compare_bits(Claim::rerun, checked.result, result, when, unrepeatable());
  };
  again("on a second backward call", {"saved_destroyed", "backward changes what forward saved"});
  if (checked.outcome.failed()) return;
  // In a stack of layers, the next one runs between a layer's two passes.
  checked.run(checked.with_other_values());
  again("when another case ran between forward and backward",
        {"saved_shared", "what forward saves is overwritten by a call on other tensors"});
  if (checked.outcome.failed()) return;

  Case other = checked.subject;
  Case redrawn = checked.with_other_values();
  for (auto& [name, tensor] : redrawn.tensors) {
    if (other.layer->tensor(name).role == Role::upstream) other.tensors[name] = std::move(tensor);
  }
  checked.require_bound("backward_twice", other, run_in_place(checked, other, true),
                        "on a further backward call with other upstream gradients", {});
}

void gradient_subsets(CheckedCase& checked) {
  const Case& subject = checked.subject;
  const Cause cause{"depends_on_wanted", "a result depends on which other tensors are asked for"};
  for (const auto& [name, tensor] : checked.result) {
    if (subject.layer->tensor(name).role != Role::gradient) continue;
    for (const bool alone : {true, false}) {
      Case related = subject;
      related.wanted = subject.wanted_names();
      std::erase_if(related.wanted, [&, &chosen = name](const std::string& other) {
        const TensorSpec& spec = subject.layer->tensor(other);
        return alone ? other != chosen && spec.optional : other == chosen;
      });
      std::erase_if(related.initial,
                    [&](const auto& entry) { return !contains(related.wanted, entry.first); });
      if (related.wanted.empty() || checked.outcome.failed()) continue;
      compare_call(checked, "gradient_subsets", Claim::gradient_subset, related, checked.run(related),
                   text(alone ? "when only " : "when all but ", checked.names.tensor(name), " is asked for"),
                   cause);
    }
  }
}

void thread_counts(CheckedCase& checked) {
  for (const int threads : {1, 2, 5}) {
    if (threads == checked.subject.threads || checked.outcome.failed()) continue;
    Case related = checked.subject;
    related.threads = threads;
    compare_call(checked, "other_ways_to_call", Claim::threads, related, checked.run(related),
                 text("on ", threads, " threads"),
                 {"depends_on_threads", "the result depends on the number of threads"});
  }
}

void inference(CheckedCase& checked) {
  Case related = checked.subject;
  related.inference = !related.inference;
  related.wanted = checked.subject.wanted_names();
  std::erase_if(related.wanted,
                [&](const std::string& name) { return related.layer->tensor(name).role != Role::output; });
  related.accumulate = false;
  related.initial.clear();
  if (related.wanted.empty() || checked.backend.reason_to_skip(related)) return;
  const Result result = checked.run(related);
  if (!repeats_result(checked, result)) {
    // The cause may be what is no longer asked for, not the mode.
    Case same_mode = related;
    same_mode.inference = checked.subject.inference;
    const Result outputs = checked.run(same_mode);
    if (!repeats_result(checked, outputs) &&
        !checked.require_bound("other_ways_to_call", same_mode, outputs, "when no gradient is asked for", {}))
      return;
  }
  compare_call(checked, "other_ways_to_call", Claim::inference, related, result,
               related.inference ? "in inference" : "in training",
               {"depends_on_mode", "inference and training differ"});
}

}  // namespace seqparity::experiments
