#include "reports/evidence.h"

#include <algorithm>
#include <cmath>

#include "layers/network.h"
#include "reports/essential_classes.h"
#include "reports/features.h"
#include "reports/summary.h"

namespace seqparity {
namespace {

using Names = std::vector<std::string>;

constexpr Index kMostInconclusivePercent = 5;
/// A row needs this many decided cases, or one in so many of those offered if that is fewer.
constexpr Index kFewestDecided = 3;
constexpr Index kOfferedForEachDecided = 30;

bool is_main_output(const TensorSpec& spec) {
  return spec.role == Role::output && spec.content != Content::intermediate && !spec.integer();
}

/// Keys and queries are to a matrix state what weights are to a cell.
bool is_weight_gradient(const TensorSpec& spec) {
  return spec.role == Role::gradient &&
         (spec.content == Content::weight || spec.content == Content::input_weight ||
          spec.content == Content::address);
}

bool shows_nothing(const TensorJudgement& tensor) {
  return tensor.all_zero && tensor.verdict == Verdict::pass;
}

bool gave_no_result(const Outcome& outcome) { return outcome.failed() && outcome.judgement.tensors.empty(); }

/// Whether waived failures account for a direction's having no pass: it failed in every conclusive case, or
/// the calls never came back with a result.
bool is_excused(const Row& row, Direction direction) {
  return std::any_of(row.findings.begin(), row.findings.end(), [&](const FindingGroup& group) {
    const bool ended = ends_the_call(group.example.property) && group.example.direction <= direction;
    return group.waiver && (ended || row.in(direction).verdicts.fail > 0);
  });
}

/// "return cell, ..., or ", if a recurrence lacks an anchor that its convention has.
template <class Returned>
std::string or_return_anchors(const Row& row, Direction direction, const Returned& returned) {
  const Layer& layer = layer_named(row.layer);
  const auto& names = row.evidence->names;
  Names lacking;
  for (const TensorSpec& spec : layer.tensors) {
    const bool of_input = spec.role == Role::gradient && spec.content == Content::data;
    const bool anchor =
        spec.rows == Rows::ragged && (is_main_output(spec) || (of_input && direction == Direction::backward));
    if (layer.recurrent && !layer.hides_state() && anchor && !returned(spec.name) &&
        (names.empty() || names.contains(spec.name)))
      lacking.push_back(spec.name);
  }
  if (lacking.empty()) return "";
  return text("return ", listed_names(row, lacking), ", so that each step is judged by itself, or ");
}

std::string how_to_sharpen(const Row& row, Direction direction) {
  const auto returned = [&](const std::string& name) {
    const auto found = row.tensors.find(name);
    return found != row.tensors.end() && found->second.verdicts.total() > found->second.not_judged;
  };
  return or_return_anchors(row, direction, returned) +
         "declare limits that keep the cases short and stable, such as max_steps";
}

// Cases that the user chose.

class OwnCase {
 public:
  OwnCase(const Case& subject, const Judgement& judgement) : subject_(subject), judgement_(judgement) {
    const Sizes sizes = validate(subject);
    for (const std::string& name : subject.wanted_names()) {
      if (element_count(subject.layer->shape_of(subject.layer->tensor(name), sizes)) > 0)
        wanted_.push_back(name);
    }
  }

  /// The wanted tensors of one kind that have elements.
  template <class Kind>
  Names wanted(const Kind& kind) const {
    Names names = wanted_;
    std::erase_if(names, [&](const std::string& name) { return !kind(subject_.layer->tensor(name)); });
    return names;
  }

  Names missing(Names names) const {
    std::erase_if(names, [&](const std::string& name) { return !contains(judgement_.not_judged, name); });
    return names;
  }

  bool lacks_all(const Names& names) const { return missing(names) == names; }

 private:
  const Case& subject_;
  const Judgement& judgement_;
  Names wanted_;
};

bool is_gradient(const TensorSpec& spec) { return spec.role == Role::gradient; }

std::string lack_of_output(const Row& row, const OwnCase& own) {
  const Names outputs = own.wanted(is_main_output);
  if (outputs.empty() || !own.lacks_all(outputs)) return "";
  return text("no output was judged: return one of ", listed_names(row, outputs));
}

/// Of a result that was computed elsewhere. Gradients may come alone, since a kernel that recomputes forward
/// has its outputs judged apart.
std::string lack_in_result(const Row& row, const Case& subject, const Judgement& judgement) {
  const OwnCase own(subject, judgement);
  if (!subject.wanted.empty()) {
    const bool gradients_alone = judgement.backward && !judgement.forward;
    const Names missing = own.missing(
        own.wanted([&](const TensorSpec& spec) { return is_gradient(spec) || !gradients_alone; }));
    if (missing.empty()) return "";
    return text("the case wants ", listed_names(row, missing),
                ", which the result lacks: add that, or name less with --wanted");
  }
  if (own.wanted(is_gradient).empty()) return lack_of_output(row, own);
  const auto gradients_of = [&](Content content) {
    return own.wanted([&](const TensorSpec& spec) { return is_gradient(spec) && spec.content == content; });
  };
  const Names inputs = gradients_of(Content::data);
  const Names weights = gradients_of(Content::weight);
  if (subject.layer->hides_state() && !inputs.empty()) {
    Names missing = own.missing(gradients_of(Content::address));
    add_new(missing, own.missing(inputs));
    if (missing.empty()) return "";
    return text("the case has upstream gradients, so the result needs ", listed_names(row, missing),
                ": add that, or judge the outputs alone with --forward-only");
  }
  // Without rows, there is only the gradient of a state to judge.
  if (inputs.empty() ? judgement.backward.has_value() : !own.lacks_all(inputs)) return "";
  if (!weights.empty() && own.missing(weights).empty()) return "";
  return text("the case has upstream gradients, so the result needs ",
              listed_names(row, inputs.empty() ? own.wanted(is_gradient) : inputs),
              weights.empty()
                  ? ""
                  : (subject.layer->is_network() ? " or all of " : " or ") + listed_names(row, weights),
              ": add that, or judge the outputs alone with --forward-only");
}

std::string lack_from_backend(const Row& row, const Case& subject, const Judgement& judgement,
                              const Support& support) {
  const OwnCase own(subject, judgement);
  const Names gradients = own.wanted(is_gradient);
  const Names missing = own.lacks_all(gradients) ? gradients : own.missing(own.wanted(is_weight_gradient));
  if (missing.empty() || support.optional_backward) return lack_of_output(row, own);
  return text("backward was declared, but ", listed_names(row, missing),
              " was not returned: return that, or declare it absent");
}

std::string too_coarse(const Row& row, const Case& subject, const Judgement& judgement, double coarsest) {
  Names names;
  Names returned;
  double resolution = 0;
  Direction last = Direction::forward;
  for (const TensorJudgement& tensor : judgement.tensors) {
    returned.push_back(tensor.name);
    if (tensor.verdict != Verdict::inconclusive || tensor.elements == 0) continue;
    last = std::max(last, tensor.direction);
    names.push_back(tensor.name);
    resolution = std::max(resolution, tensor.resolution);
  }
  if (names.empty()) return "";
  for (const auto& [name, tensor] : subject.tensors) {
    if (!subject.layer->hides_state() || is_finite(tensor)) continue;
    return text(listed_names(row, names), " cannot be decided: ", name, " holds a NaN or an infinity",
                subject.layer->tensor(name).content == Content::log_decay
                    ? "; write -128 for a decay that clears the state"
                    : "");
  }
  return text(
      listed_names(row, names), " cannot be decided: ",
      resolution < 1 ? text("only a relative error above ", brief(resolution),
                            " would have shown, but a pass needs ", coarsest)
                     : "the bounds are as wide as the values, or these may overflow or hold a NaN",
      "; ",
      or_return_anchors(
          row, last,
          [&](const std::string& name) { return subject.layer->is_network() || contains(returned, name); }),
      judgement.judgeable_steps > 1 ? text("cut the sequences to about ", *judgement.judgeable_steps,
                                           " steps, beyond which rounding errors have grown too far")
                                    : "use shorter sequences or a smaller batch");
}

/// What lies outside the sensitivity bound is never a pass, though no proof of a fault.
void add_suspects(Row& row, const Outcome& outcome) {
  Names names;
  for (const TensorJudgement& tensor : outcome.judgement.tensors) {
    if (tensor.verdict == Verdict::suspect && tensor.by_sensitivity) names.push_back(tensor.name);
  }
  const std::string start = "further from the exact values than rounding is likely to put them: ";
  std::vector<std::string>& gaps = row.evidence->gaps;
  if (names.empty() || outcome.failed() ||
      std::any_of(gaps.begin(), gaps.end(), [&](const std::string& gap) { return gap.starts_with(start); }))
    return;
  gaps.push_back(text(start, listed_names(row, names),
                      "; a shorter case may prove a fault, or the kernel may keep a looser contract"));
}

// Cases that were drawn.

/// Why a class has decided nothing about some tensors, of which `verdicts` are the counts.
std::string why_undecided(const EssentialClass& essential, const ClassEvidence& evidence,
                          const VerdictCounts& verdicts, const std::string& to_sharpen) {
  const std::string or_declare =
      essential.limit.empty() ? "" : text(", or declare the limit ", essential.limit);
  if (evidence.offered == 0)
    return "no such case was drawn; run more cases, with limits and weights that allow one";
  if (evidence.declined == evidence.offered)
    return text("the kernel declined all ", counted(evidence.offered, "such case"), "; take some",
                or_declare);
  if (verdicts.inconclusive > 0) {
    return text("the bounds were too wide in ", counted(verdicts.inconclusive, "case"),
                "; run more cases, or ", to_sharpen);
  }
  if (2 * evidence.ended > evidence.offered - evidence.declined) {
    return text(evidence.ended, " of ", counted(evidence.offered, "such case"),
                " ended without a result, which no waiver makes up for; fix that, or declare less");
  }
  return text("none of ", counted(evidence.offered - evidence.declined, "such case"),
              " that it took gave one to judge; return it there too, or run more cases", or_declare);
}

/// What needs passes in every class: a tensor, or any tensor of a direction.
struct Need {
  Direction direction;
  std::string tensor;
};

VerdictCounts verdicts_for(const Need& need, const ClassEvidence& evidence) {
  if (need.tensor.empty()) return need.direction == Direction::forward ? evidence.forward : evidence.backward;
  const auto found = evidence.tensors.find(need.tensor);
  return found == evidence.tensors.end() ? VerdictCounts() : found->second;
}

bool networks_have(const Row& row, const std::string& tensor) {
  return tensor.empty() ||
         network_of(layer_named(row.layer), {.bidirectional = true}).find_tensor(tensor) != nullptr;
}

/// "on several sequences: ...", for the first class in which the need is not met.
std::string unmet(const Row& row, const Need& need) {
  for (const EssentialClass& essential : essential_classes()) {
    const auto found = row.evidence->classes.find(std::string(essential.name));
    if (found == row.evidence->classes.end() || (essential.of_networks && !networks_have(row, need.tensor)))
      continue;
    const ClassEvidence& evidence = found->second;
    const VerdictCounts verdicts = verdicts_for(need, evidence);
    // Failures decide too: the row then fails, unless they are waived.
    if (verdicts.decided() > 0) continue;
    return text("on ", essential.words, ": ",
                why_undecided(essential, evidence, verdicts, how_to_sharpen(row, need.direction)));
  }
  return "";
}

void add_uncovered(const Row& row, Direction direction, Names& missing) {
  if (const std::string why = unmet(row, {direction}); !why.empty()) {
    const bool never = direction == Direction::backward && row.cases > 0 &&
                       row.backward.verdicts.total() == 0 && !is_excused(row, direction);
    return missing.push_back(
        never ? "backward was declared, but no gradient was judged: return gradients, or declare no backward"
              : text("no ", name_of(direction), " pass ", why));
  }
  Names never_returned;
  std::map<std::string, Names> by_reason;
  Names tensors = direction == Direction::backward ? row.evidence->needed : Names();
  for (const auto& [name, tensor] : row.tensors) {
    if (tensor.direction == direction && tensor.verdicts.total() > 0) add_new(tensors, {name});
  }
  for (const std::string& name : tensors) {
    const std::string why = unmet(row, {direction, name});
    const auto summary = row.tensors.find(name);
    const bool withheld = summary != row.tensors.end() && summary->second.verdicts.total() == 0;
    if (!why.empty()) (withheld ? never_returned : by_reason[why]).push_back(name);
  }
  if (!never_returned.empty()) {
    missing.push_back(text("backward was declared, but ", listed_names(row, never_returned),
                           " was never returned: return that, or declare it absent"));
  }
  for (const auto& [why, names] : by_reason)
    missing.push_back(text("no pass for ", listed_names(row, names), " ", why));
}

/// One case can be in every class, but a kernel that answers no other has hardly been checked.
void add_scarcity(const Row& row, Direction direction, Names& missing) {
  Index offered = 0;
  for (const auto& [name, evidence] : row.evidence->classes) offered = std::max(offered, evidence.offered);
  const Index fewest = std::min(kFewestDecided, offered / kOfferedForEachDecided);
  const Index decided = row.evidence->decided.in(direction);
  if (decided == 0 || decided >= fewest) return;
  missing.push_back(text(name_of(direction), " was decided in only ", counted(decided, "case"),
                         ", but needs ", fewest,
                         ": answer more of them, or declare the kernel's limits so that cases are drawn "
                         "within them"));
}

void add_inconclusive(const Row& row, Direction direction, Names& missing) {
  const VerdictCounts& ordinary =
      direction == Direction::forward ? row.evidence->ordinary_forward : row.evidence->ordinary_backward;
  // A row has few cases, so its verdict would change with the seed without two standard deviations of room.
  const double expected = static_cast<double>(ordinary.total() * kMostInconclusivePercent) / 100;
  const auto most = static_cast<Index>(expected + 2 * std::sqrt(expected));
  if (ordinary.inconclusive <= most) return;
  missing.push_back(text(name_of(direction), " is inconclusive in ", ordinary.inconclusive, " of ",
                         counted(ordinary.total(), "ordinary case"), ", but may be in at most ", most, ": ",
                         how_to_sharpen(row, direction)));
}

// One pass in each direction: all that the first release asked, and what golden files ask beside their gaps.

void add_lack_of_any_pass(const Row& row, Direction direction, Names& missing) {
  const VerdictCounts& verdicts = row.in(direction).verdicts;
  if (!row.in(direction).required || has_passed(row, direction)) return;
  const std::string none =
      direction == Direction::forward ? "no output was judged" : "no gradient was judged";
  missing.push_back(text("no ", name_of(direction), " pass: ",
                         verdicts.total() > 0
                             ? counted(verdicts.total(), "case") + " judged, but none conclusive"
                         : row.cases > 0       ? none
                         : row.skipped.empty() ? "no case was run"
                                               : "every case was skipped"));
}

}  // namespace

bool ends_the_call(const std::string& property) {
  return property == "no_crash" || property == "no_hang" || property == "no_refusal" ||
         property == "stays_in_bounds";
}

bool has_passed(const Row& row, Direction direction) {
  const VerdictCounts& verdicts = row.in(direction).verdicts;
  return verdicts.pass + verdicts.suspect > 0 || is_excused(row, direction);
}

void require_coverage(Row& row, const Support& support) {
  Evidence& evidence = *row.evidence;
  row.forward.required = !support.optional;
  row.backward.required = support.backward && !support.optional_backward;
  for (const EssentialClass& essential : essential_classes()) {
    if (essential.applies(*support.layer, support.limits)) evidence.classes[std::string(essential.name)];
  }
  for (const std::string& name : features_within(*support.layer, support.limits)) evidence.features[name];
  for (const TensorSpec& spec : support.layer->tensors) {
    const bool always_given = spec.content != Content::input_weight || support.projects;
    if (row.backward.required && is_weight_gradient(spec) && always_given &&
        !contains(support.withheld, spec.name))
      evidence.needed.push_back(spec.name);
  }
}

void require_decided(Row& row, const Case& subject, const Outcome& outcome, double coarsest,
                     const Support* support) {
  if (!outcome.skipped.empty() || gave_no_result(outcome)) return;
  const Judgement& judgement = outcome.judgement;
  row.forward.required |= judgement.forward.has_value();
  row.backward.required |= judgement.backward.has_value();
  for (const std::string& gap : {support == nullptr ? lack_in_result(row, subject, judgement)
                                                    : lack_from_backend(row, subject, judgement, *support),
                                 too_coarse(row, subject, judgement, coarsest)}) {
    if (!gap.empty()) add_new(row.evidence->gaps, {gap});
  }
}

void count_evidence(Row& row, const Layer& layer, const Outcome& outcome) {
  if (!row.evidence) return;
  Evidence& evidence = *row.evidence;
  const Judgement& judgement = outcome.judgement;
  add_suspects(row, outcome);
  if (evidence.classes.empty()) return;
  row.forward.required |= outcome.skipped.empty();
  if (outcome.ordinary && judgement.forward) evidence.ordinary_forward.add(*judgement.forward);
  if (outcome.ordinary && judgement.backward) evidence.ordinary_backward.add(*judgement.backward);
  // A kernel that takes an optional weight owes its gradient too.
  for (const std::string& name : judgement.not_judged) {
    if (row.backward.required && is_weight_gradient(layer.tensor(name)))
      add_new(evidence.needed, {without_part(name)});
  }
  DecidedCases decided;
  for (const TensorJudgement& tensor : judgement.tensors) {
    if (tensor.verdict == Verdict::inconclusive || shows_nothing(tensor)) continue;
    if (is_main_output(layer.tensor(tensor.name))) decided.forward = 1;
    if (tensor.direction == Direction::backward) decided.backward = 1;
  }
  evidence.decided += decided;
  for (auto& [name, cases] : evidence.features) {
    if (contains(outcome.features, name)) cases += decided;
  }
  for (auto& [name, counts] : evidence.classes) {
    if (!contains(outcome.essential, name)) continue;
    ++counts.offered;
    counts.declined += outcome.skipped.empty() ? 0 : 1;
    counts.ended += gave_no_result(outcome) ? 1 : 0;
    for (const TensorJudgement& tensor : judgement.tensors) {
      if (shows_nothing(tensor)) continue;
      const TensorSpec& spec = layer.tensor(tensor.name);
      counts.tensors[spec.own].add(tensor.verdict);
      if (is_main_output(spec)) counts.forward.add(tensor.verdict);
      if (is_gradient(spec)) counts.backward.add(tensor.verdict);
    }
  }
}

bool is_in_every_class(const Row& row, const Outcome& outcome) {
  return row.evidence && !row.evidence->classes.empty() &&
         std::all_of(
             essential_classes().begin(), essential_classes().end(), [&](const EssentialClass& essential) {
               return essential.of_networks || !row.evidence->classes.contains(std::string(essential.name)) ||
                      contains(outcome.essential, essential.name);
             });
}

bool is_left_out(const Row& row) {
  return row.evidence && !row.forward.required &&
         std::any_of(row.evidence->classes.begin(), row.evidence->classes.end(),
                     [](const auto& entry) { return entry.second.declined > 0; });
}

Names missing_evidence(const Row& row) {
  Names missing = row.evidence ? row.evidence->gaps : Names();
  const bool drawn = row.evidence && !row.evidence->classes.empty();
  if (drawn ? is_left_out(row) : !missing.empty()) return missing;
  for (const Direction direction : {Direction::forward, Direction::backward}) {
    const DirectionSummary& summary = row.in(direction);
    if (!drawn) {
      add_lack_of_any_pass(row, direction, missing);
    } else if (direction == Direction::forward ||
               (row.cases > 0 && (summary.required || summary.verdicts.total() > 0))) {
      add_uncovered(row, direction, missing);
      add_scarcity(row, direction, missing);
      add_inconclusive(row, direction, missing);
    }
  }
  return missing;
}

Names missing_evidence(const BackendReport& backend) {
  Names missing;
  Row stored;
  for (const Row& row : backend.rows) {
    const auto stands_in = [&](const Row& other) { return other.layer == row.layer && !is_left_out(other); };
    if (is_left_out(row) && std::none_of(backend.rows.begin(), backend.rows.end(), stands_in))
      add_new(missing,
              {text(row.layer, ": the kernel declined every case; take some, or leave the layer out")});
    if (!row.evidence) stored += row;
  }
  // The first release counted a backend's rows together.
  if (stored.ordinary_inconclusive * 100 > stored.ordinary * kMostInconclusivePercent) {
    missing.push_back(text(stored.ordinary_inconclusive, " of ", counted(stored.ordinary, "ordinary case"),
                           " inconclusive, but at most ", kMostInconclusivePercent, "% may be"));
  }
  return missing;
}

Names unjudged_features(const Row& row, Direction direction) {
  Names names;
  if (!row.evidence || row.evidence->decided.in(direction) == 0) return names;
  for (const auto& [name, cases] : row.evidence->features) {
    // A stream has no backward.
    const bool said = direction == Direction::backward &&
                      (cases.forward == 0 || name == layer_named(row.layer).stream_state);
    if (cases.in(direction) == 0 && !said) names.push_back(name);
  }
  return names;
}

Names hollow_passes(const Row& row, const Judgement& judgement) {
  Names notes;
  for (const Direction direction : {Direction::forward, Direction::backward}) {
    Names hollow;
    bool others = false;
    for (const TensorJudgement& tensor : judgement.tensors) {
      if (tensor.direction != direction) continue;
      others = others || !shows_nothing(tensor);
      hollow.push_back(tensor.name);
    }
    if (hollow.empty() || others) continue;
    notes.push_back(text("In this case, ", listed_names(row, hollow),
                         " must be empty, zero or NaN throughout, so its ", name_of(direction),
                         " pass says nothing about the arithmetic"));
  }
  return notes;
}

std::string listed_names(const Row& row, const Names& tensors) {
  Names names;
  for (const std::string& tensor : tensors) {
    const bool renamed = row.evidence && row.evidence->names.contains(tensor);
    add_new(names, {renamed ? row.evidence->names.at(tensor) : tensor});
  }
  return join(names);
}

}  // namespace seqparity
