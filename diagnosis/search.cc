#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "core/text.h"
#include "diagnosis/edits.h"
#include "diagnosis/equation_text.h"
#include "diagnosis/hypotheses.h"
#include "oracle/evaluation.h"

namespace seqparity::diagnosis {

// Looks for the one edit of the equations that a kernel computes. Each edit is first run in plain arithmetic
// on a few rows, and the few that come close are then held to their bound on the whole result.

namespace {

constexpr std::array<EditKind, 4> kEditKinds = {EditKind::replace, EditKind::move, EditKind::fit,
                                                EditKind::insert};

/// How far the kernel's result is from what some equations give.
class Residuals {
 public:
  Residuals(const Variant& part, bool backward)
      : backward_(backward), subject_(asking_for(part, backward)), evaluation_(subject_) {
    for (const std::string& name : subject_.wanted) {
      std::vector<double> values = part.result.at(name).values();
      const Tensor* before = find(part.subject.initial, name);
      for (Index i = 0; before != nullptr && i < before->size(); ++i) values[i] -= before->get(i);
      returned_.push_back(std::move(values));
    }
  }

  bool empty() const { return subject_.wanted.empty(); }

  /// For each element, over the size of its tensor.
  std::vector<double> of(const Graph& graph) {
    evaluation_.run(graph, backward_);
    std::vector<double> residuals;
    for (std::size_t k = 0; k < returned_.size(); ++k) {
      const std::vector<double>& computed = evaluation_.values(subject_.wanted[k]);
      if (scales_.size() == k) scales_.push_back(std::max({norm(returned_[k]), norm(computed), 1e-300}));
      for (std::size_t i = 0; i < computed.size(); ++i)
        residuals.push_back((returned_[k][i] - computed[i]) / scales_[k]);
    }
    return residuals;
  }

  static double dot(const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }
  static double norm(const std::vector<double>& a) { return std::sqrt(dot(a, a)); }

 private:
  static Case asking_for(const Variant& part, bool backward) {
    Case asked = part.subject;
    asked.wanted.clear();
    asked.initial.clear();
    asked.accumulate = asked.inference = false;
    for (const auto& [name, tensor] : part.result) {
      const TensorSpec& spec = asked.layer->tensor(name);
      if (!spec.integer() && spec.content != Content::intermediate &&
          (spec.role == Role::gradient) == backward)
        asked.wanted.push_back(name);
    }
    return asked;
  }

  bool backward_;
  Case subject_;
  oracle::Evaluation<double> evaluation_;
  std::vector<std::vector<double>> returned_;
  std::vector<double> scales_;
};

/// To so many significant digits.
double rounded(double number, int digits) {
  std::array<char, 32> characters{};
  const char* end =
      std::to_chars(characters.begin(), characters.end(), number, std::chars_format::general, digits).ptr;
  std::from_chars(characters.data(), end, number);
  return number;
}

class Search {
 public:
  explicit Search(Failure& failure)
      : failure_(failure), backward_(!failure.failed_forward()), right_(failure.graph) {
    if (backward_) add_backward(right_, *failure.subject.layer);
    right_ = spelled_out(std::move(right_), backward_);
  }

  /// Whether the edit that another case gave is in these equations too, and fits.
  bool confirm(const EditKey& known) {
    const auto kind = static_cast<EditKind>(known.kind);
    for (const Edit& edit : edits_of(right_, failure_.subject, backward_, kind, known.site)) {
      if (edit.key == known.key) return accept_if_it_fits({&edit, known.constant}, kind);
    }
    return false;
  }

  void run(const std::string& only_site) {
    // A sum over the batch is in no sample.
    const bool needs_all = !failure_.sample() || !failure_.sample()->result.contains(failure_.lead().name);
    const Variant part = needs_all ? Variant{failure_.subject, failure_.result} : Variant(*failure_.sample());
    runs_left_ = affordable_runs(part.subject);
    constexpr double kFewestRuns = 30;
    if (runs_left_ < kFewestRuns) return;
    Residuals residuals(part, backward_);
    if (residuals.empty()) return;
    unedited_ = residuals.of(right_);
    if (!(Residuals::norm(unedited_) > 0 && std::isfinite(Residuals::norm(unedited_)))) return;

    for (const EditKind kind : kEditKinds) {
      if (runs_left_ <= 0) return;
      std::vector<Edit> edits = edits_of(right_, failure_.subject, backward_, kind, only_site);
      // Where not all can be tried, those nearest the first miss go first.
      if (runs_left_ < static_cast<double>(edits.size())) {
        const std::string nearest = first_wrong_site(failure_);
        std::stable_partition(edits.begin(), edits.end(),
                              [&](const Edit& edit) { return edit.site == nearest; });
      }
      for (const Candidate& candidate : closest(edits, residuals)) {
        if (accept_if_it_fits(candidate, kind)) return;
      }
    }
  }

 private:
  struct Candidate {
    const Edit* edit = nullptr;
    double constant = 0;
    double distance = 0;
  };

  double rows_in(const Case& subject) const {
    return static_cast<double>(
        subject.layer->shape_of(subject.layer->tensor(right_.outputs.front().tensor), validate(subject))
            .front());
  }

  /// A search may take a few times as long as judging the whole result, or else about a tenth of a second.
  double affordable_runs(const Case& part) const {
    constexpr double kLeastWork = 2.5e8;
    constexpr double kWorkOfJudging = 6;
    const double row = failure_.work_of_a_row();
    return std::max(kLeastWork, 3 * kWorkOfJudging * row * rows_in(failure_.subject)) /
           ((backward_ ? 2 : 1) * row * rows_in(part));
  }

  Graph edited(const Edit& edit, double constant) const {
    Graph graph = right_;
    edit.apply(graph, constant);
    return graph;
  }

  std::vector<double> residuals_of(const Edit& edit, double constant, Residuals& residuals) {
    runs_left_ -= 1;
    return residuals.of(edited(edit, constant));
  }

  /// Least squares by the secant method. It gives up at once on a constant that points another way.
  Candidate fitted(const Edit& edit, Residuals& residuals) {
    constexpr int kMostSteps = 12;
    Candidate last{&edit, *edit.neutral, Residuals::norm(unedited_)};
    std::vector<double> before = unedited_;
    double next = last.constant + 1.0 / 64;
    for (int step = 0; step < kMostSteps && std::abs(next - last.constant) > 1e-8; ++step) {
      std::vector<double> now = residuals_of(edit, next, residuals);
      for (std::size_t i = 0; i < now.size(); ++i) before[i] = (now[i] - before[i]) / (next - last.constant);
      const double along = Residuals::dot(now, before);
      last = {&edit, next, Residuals::norm(now)};
      if (step == 0 && !(std::abs(along) > 0.3 * last.distance * Residuals::norm(before))) break;
      next -= along / Residuals::dot(before, before);
      before = std::move(now);
    }
    return last;
  }

  /// Those that take away most of the error, about as well as the best does, in the order of the edits.
  std::vector<Candidate> closest(const std::vector<Edit>& edits, Residuals& residuals) {
    constexpr double kLeftOver = 0.3;
    constexpr std::size_t kMostCandidates = 6;
    std::vector<Candidate> close;
    double best = kLeftOver * Residuals::norm(unedited_);
    for (auto edit = edits.begin(); edit != edits.end() && runs_left_ > 0; ++edit) {
      const Candidate candidate =
          edit->neutral ? fitted(*edit, residuals)
                        : Candidate{&*edit, 0, Residuals::norm(residuals_of(*edit, 0, residuals))};
      if (!(candidate.distance < kLeftOver * Residuals::norm(unedited_))) continue;
      best = std::min(best, candidate.distance);
      close.push_back(candidate);
    }
    std::erase_if(close, [&](const Candidate& candidate) { return candidate.distance > 1.5 * best + 1e-12; });
    close.resize(std::min(close.size(), kMostCandidates));
    for (Candidate& candidate : close) {
      if (candidate.edit->neutral) candidate.constant = simplest_constant(candidate, residuals);
    }
    return close;
  }

  /// With the fewest digits that do about as well.
  double simplest_constant(const Candidate& candidate, Residuals& residuals) {
    constexpr int kMostDigits = 7;
    for (int digits = 1; digits < kMostDigits; ++digits) {
      const double simple = rounded(candidate.constant, digits);
      if (Residuals::norm(residuals_of(*candidate.edit, simple, residuals)) <= 1.5 * candidate.distance)
        return simple;
    }
    return candidate.constant;
  }

  bool accept_if_it_fits(const Candidate& candidate, EditKind kind) {
    const Edit& edit = *candidate.edit;
    const Graph graph = edited(edit, candidate.constant);
    const Difference found = difference(graph, right_, backward_, failure_.subject, failure_.names);
    if (found.words.empty() || !failure_.fits(graph)) return false;
    // One more operation widens the bound, which alone may cover a near miss.
    constexpr double kNearMiss = 16;
    if (edit.neutral && failure_.lead().worst.ratio < kNearMiss && failure_.fits(edited(edit, *edit.neutral)))
      return false;
    const std::string site = found.site.empty() ? edit.site : found.site;
    failure_.accept({failure_.confirming() ? failure_.confirming()->id : "formula:" + site, found.words, site,
                     EditKey{static_cast<Index>(kind), edit.site, edit.key, candidate.constant}});
    return true;
  }

  Failure& failure_;
  bool backward_;
  Graph right_;
  std::vector<double> unedited_;  ///< The residuals of the right equations.
  double runs_left_ = 0;
};

}  // namespace

void try_edits(Failure& failure) {
  const std::optional<Explanation>& known = failure.confirming();
  const bool has_formulas =
      !failure.subject.layer->tensor(failure.lead().name).integer() &&
      std::none_of(failure.graph.nodes.begin(), failure.graph.nodes.end(),
                   [](const Node& node) { return node.op == Op::joined || node.op == Op::outer; });
  if (!has_formulas || (known && !known->edit)) return;
  Search search(failure);
  // With other attributes, the same slip may be another edit of the same equation.
  if (!known || !search.confirm(*known->edit)) search.run(known ? known->edit->site : "");
}

}  // namespace seqparity::diagnosis
