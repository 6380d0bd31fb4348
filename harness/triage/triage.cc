#include "harness/triage/triage.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "formats/files.h"
#include "fuzz/classes.h"
#include "fuzz/shrink.h"
#include "harness/commands/rows.h"
#include "harness/properties/verdicts.h"
#include "layers/network.h"

namespace seqparity {
namespace {

/// A kernel that is wrong everywhere would otherwise be diagnosed and shrunk thousands of times.
constexpr int kMostDiagnosesOfAProperty = 4;
constexpr int kMostShrinks = 40;

std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains(std::string_view("+,-./:=@_"), static_cast<char>(c));
  };
  if (std::all_of(word.begin(), word.end(), plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string file_word(std::string word) {
  std::replace_if(
      word.begin(), word.end(), [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  return word.substr(word.size() - std::min<std::size_t>(word.size(), 60));
}

/// The same property, broken in the same tensor and in the same way, as far as the experiment itself can
/// tell.
std::optional<Finding> same_finding(const Outcome& outcome, const Finding& finding, const Vocabulary& names) {
  for (const Finding& other : outcome.findings) {
    if (other.property == finding.property && other.explanation == finding.explanation &&
        without_part(other.tensor) == without_part(finding.tensor))
      return other;
  }
  // An outcome's findings name only the first tensor that is outside the bound.
  for (const TensorJudgement& tensor : outcome.judgement.tensors) {
    if (without_part(tensor.name) == without_part(finding.tensor) && tensor.verdict == Verdict::fail &&
        finding.property == text(name_of(tensor.direction), "_bound"))
      return finding_for(tensor, finding.property, names);
  }
  return std::nullopt;
}

std::string without_cause(const Finding& finding, const Vocabulary& names) {
  const std::string site = finding.site.value_or("");
  if (!site.empty() && site != finding.tensor)
    return "no known explanation fits; the equation that first goes wrong is that of " + site;
  if (!finding.miss) return "no known explanation fits";
  return text("no known explanation fits; the first to go wrong is ", names.tensor(finding.tensor), " at ",
              names.position(finding.tensor, finding.miss->position));
}

}  // namespace

std::string replay_command(const std::filesystem::path& file, const Backend& backend) {
  return text("seqparity replay ", shell_word(file.string()), " --backend ", shell_word(backend.name));
}

Finding* leading_finding(Outcome& outcome) {
  const auto milder = [](const Finding& a, const Finding& b) { return a.severity < b.severity; };
  return outcome.findings.empty()
             ? nullptr
             : &*std::max_element(outcome.findings.begin(), outcome.findings.end(), milder);
}

void apply_cause(Outcome& outcome, const std::optional<Explanation>& cause, const Vocabulary& names) {
  for (Finding& finding : outcome.findings) {
    if (!finding.diagnosis.empty() || finding.severity != Severity::failure) continue;
    finding.explanation = cause ? cause->id : "";
    finding.site = cause ? cause->site : "";
    finding.diagnosis = cause && !cause->words.empty() ? cause->words : without_cause(finding, names);
  }
}

Triage::Triage(const Candidate& candidate, const Settings& settings, const Waivers& waivers)
    : candidate_(candidate), settings_(settings), waivers_(waivers), runner_(candidate.runner()) {}

Vocabulary Triage::names_for(const Case& subject) const {
  return Vocabulary(*subject.layer, candidate_.backend.data_format.convention);
}

Outcome Triage::ask(const Case& subject, const Task& task, double timeout) {
  const Support* support = candidate_.backend.support_for(*subject.layer, subject.dtype);
  if (support != nullptr && support->limits.fixed_weights && !has_same_parameters(subject, *origin_))
    return {.skipped = Limits::kOtherWeights};
  return runner_->ask(subject, task, timeout).outcome;
}

KernelAtHand Triage::kernel() {
  return {candidate_.backend,
          [this](const Case& subject, const Task& task) { return ask(subject, task, settings_.timeout); }};
}

Outcome Triage::examine(const Case& subject, double timeout_share) {
  // On a busy machine, a worker can wait this long for a core.
  constexpr double kLeastSeconds = 0.5;
  const double whole = timeout_for(subject, settings_);
  return ask(subject, {}, std::max(whole * timeout_share, std::min(whole, kLeastSeconds)));
}

void Triage::diagnose(const Case& subject, Outcome& outcome) {
  origin_ = &subject;
  const Finding* lead = leading_finding(outcome);
  if (lead == nullptr || lead->severity != Severity::failure) return;
  apply_cause(outcome, cause_of(subject, *lead), names_for(subject));
}

std::optional<Explanation> Triage::cause_of(const Case& subject, const Finding& finding) {
  if (!finding.diagnosis.empty()) return Explanation{finding.explanation, finding.diagnosis};
  if (settings_.interrupted()) return std::nullopt;
  return find_cause(kernel(), subject, finding);
}

void Triage::explain(const Case& subject, const Finding& lead, Outcome& outcome) {
  if (!lead.diagnosis.empty()) return apply_cause(outcome, cause_of(subject, lead), names_for(subject));
  Record& record = records_[{&subject.layer->cell(), subject.dtype, lead.property}];
  std::vector<Explanation>& causes = causes_[&subject.layer->cell()];
  for (const Explanation& known : causes) {
    if (still_fits(kernel(), subject, known)) return apply_cause(outcome, known, names_for(subject));
  }
  if (++record.diagnoses > kMostDiagnosesOfAProperty) return;

  const std::optional<std::pair<Case, Finding>> again = reproduced(subject, lead);
  if (!again) {
    return apply_cause(
        outcome,
        Explanation{"not_repeatable",
                    "it does not fail again in a fresh process: it depends on earlier calls, or on chance"},
        names_for(subject));
  }
  const std::optional<Explanation> cause = cause_of(again->first, again->second);
  if (cause && !cause->id.empty() && again->second.diagnosis.empty()) causes.push_back(*cause);
  apply_cause(outcome, cause, names_for(subject));
}

void Triage::explain_and_shrink(const Case& subject, Outcome& outcome) {
  origin_ = &subject;
  Finding* lead = leading_finding(outcome);
  if (lead == nullptr) return;
  std::swap(*lead, outcome.findings.front());
  std::vector<Finding> unexplained = outcome.findings;
  if (outcome.failed()) explain(subject, unexplained.front(), outcome);
  // A failure that a waived one hides needs a small case of its own.
  for (const Finding& hidden : unsaid_findings(waivers_, row_key(candidate_.backend, subject), outcome)) {
    if (hidden.severity != Severity::failure || waiver_for(subject, hidden) != nullptr) continue;
    outcome.findings.push_back(hidden);
    unexplained.emplace_back(hidden).explanation.clear();
  }

  for (std::size_t i = 0; i < (settings_.stop_at_first_failure ? 1 : unexplained.size()); ++i) {
    Finding& finding = outcome.findings[i];
    Record& record = records_[{&subject.layer->cell(), subject.dtype, finding.property}];
    if (!record.saved.emplace(finding.explanation, waiver_for(subject, finding)).second) continue;
    last_shrunk_ = ++shrinks_ <= kMostShrinks ? small_case(subject, unexplained[i], finding) : subject;
    save(*last_shrunk_, finding);
  }
}

std::optional<std::pair<Case, Finding>> Triage::reproduced(const Case& subject, const Finding& finding) {
  if (finding.property == "no_hang" || subject.property == "large_indices") return {{subject, finding}};
  // What an earlier case left in the kernel is gone in a replay. An experiment between calls may bring it
  // back.
  std::optional<std::pair<Case, Finding>> other;
  for (const std::string& property : {subject.property, text("repeated_calls"), text("weights_in_place")}) {
    Case variant = subject;
    variant.property = property;
    runner_->restart();
    Outcome outcome = examine(variant);
    if (const std::optional<Finding> same = same_finding(outcome, finding, names_for(subject)))
      return {{variant, *same}};
    if (outcome.failed() && waiver_for(variant, *leading_finding(outcome)) == nullptr &&
        (!other || other->second.explanation.empty()))
      other = {variant, *leading_finding(outcome)};
  }
  return other;
}

const Waiver* Triage::waiver_for(const Case& subject, const Finding& finding) const {
  return find_waiver(waivers_, candidate_.backend.name, *subject.layer, subject.dtype, finding);
}

/// Two faults can break one tensor. The small case must fit the finding's own cause if it has one, and no
/// other that is known or waived.
bool Triage::has_same_cause(const Case& small, const Finding& finding) {
  const auto fits = [&](const Explanation& cause) { return still_fits(kernel(), small, cause); };
  std::vector<Explanation> rivals;
  for (const Explanation& cause : causes_[&small.layer->cell()]) {
    const bool is_own =
        small.layer->is_network() ? cause.id == finding.explanation : cause.words == finding.diagnosis;
    if (is_own && !fits(cause)) return false;
    if (finding.explanation.empty()) rivals.push_back(cause);
  }
  for (const Waiver& waiver : waivers_) {
    Finding as_waived = finding;
    as_waived.explanation = waiver.explanation.value_or(finding.explanation);
    if (as_waived.explanation != finding.explanation && waiver_for(small, as_waived) == &waiver)
      rivals.push_back({as_waived.explanation});
  }
  return std::none_of(rivals.begin(), rivals.end(), fits);
}

std::pair<Case, Finding> Triage::shrunk(const Case& subject, const Finding& unexplained,
                                        const Finding& explained) {
  // Warnings are about a kind of data, and the large case takes a minute.
  if (unexplained.property == "drift" || unexplained.property == "likely_bound" ||
      subject.property == "large_indices")
    return {subject, unexplained};
  const bool hangs = unexplained.property == "no_hang";
  const auto shrink = [&](bool fresh, bool by_cause) {
    const auto fails = [&](const Case& candidate) {
      if (settings_.interrupted()) return false;
      if (fresh) runner_->restart();
      return same_finding(examine(candidate, hangs ? 1.0 / 32 : 1), unexplained, names_for(candidate)) &&
             (!by_cause || has_same_cause(candidate, explained));
    };
    return fuzz::shrink(subject, fails, hangs ? 60 : 600);
  };
  // Keeping the worker is quicker, but the small case must not owe its failure to an earlier attempt.
  for (const bool fresh : {false, true}) {
    if (!fresh && unexplained.property == "repeated_calls") continue;
    // Testing the cause at each attempt is slow, and seldom needed.
    Case small = shrink(fresh, false);
    if (!has_same_cause(small, explained)) small = shrink(fresh, true);
    runner_->restart();
    if (const std::optional<Finding> same = same_finding(examine(small), unexplained, names_for(small)))
      return {std::move(small), *same};
  }
  return {subject, unexplained};
}

Case Triage::small_case(const Case& subject, const Finding& unexplained, Finding& finding) {
  const std::optional<std::pair<Case, Finding>> again = reproduced(subject, unexplained);
  if (!again) return subject;
  auto [small, same] = shrunk(again->first, again->second, finding);

  // The message must be about the case that replays. The heat map of the larger case shows more.
  finding.direction = same.direction;
  finding.tensor = same.tensor;
  finding.message = same.message;
  finding.miss = same.miss;
  if (finding.explanation.empty() && !finding.diagnosis.empty())
    finding.diagnosis = without_cause(finding, names_for(small));
  // With fewer layers, those that are left have other numbers. And where the state is hidden, a hypothesis
  // that is right may still leave outliers among many elements.
  const bool tries_again = subject.layer->hides_state() && finding.explanation.empty();
  if (const std::optional<Explanation> cause =
          subject.layer->is_network() || tries_again ? cause_of(small, same) : std::nullopt;
      cause && (cause->id == finding.explanation || tries_again) && !cause->words.empty()) {
    finding.explanation = cause->id;
    finding.diagnosis = cause->words;
    finding.site = cause->site;
  }
  return std::move(small);
}

void Triage::save(const Case& small, Finding& finding) const {
  finding.case_summary = fuzz::summary_of(small, candidate_.backend.data_format.convention);
  if (settings_.output.empty()) return;
  // The hash keeps the cases of different seeds and shards apart.
  const std::string bytes = encode_case(small);
  const std::string name = text(file_word(candidate_.backend.name), "-", small.layer->name, "-",
                                std::hash<std::string>()(bytes) % 1000000, ".safetensors");
  const std::filesystem::path path = settings_.output / name;
  try {
    write_file(path, bytes);
  } catch (const Error& error) {
    finding.case_summary += text(" (not saved: ", error.what(), ")");
    return;
  }
  finding.case_file = path.string();
  finding.replay = replay_command(path, candidate_.backend);
}

}  // namespace seqparity
