#include "harness/commands/batch.h"

#include <thread>

#include "core/text.h"
#include "fuzz/classes.h"
#include "fuzz/restack.h"
#include "oracle/judge.h"
#include "reports/essential_classes.h"
#include "reports/features.h"

namespace seqparity {
namespace {

/// Each hang costs a whole timeout.
constexpr int kMostHangsInALayer = 3;

}  // namespace

Batch::Batch(const Candidate& candidate, const Settings& settings, Report& report)
    : candidate_(candidate),
      settings_(settings),
      report_(report),
      triage_(candidate, settings, report.waivers) {
  // About what the widest drawn case takes in its worker.
  constexpr double kMostBytes = 300e6;
  settings.require_memory(std::max(kMostBytes, settings.weights ? judging_memory(*settings.weights) : 0));
  for (const Layer* layer : all_layers()) hangs_[layer] = 0;
}

Case Batch::draw(fuzz::Recipe recipe) const {
  const Backend& backend = candidate_.backend;
  const Support& support = *backend.support_for(*recipe.layer, recipe.dtype);
  if (backend.recomputes_forward || contains(support.withheld, "hidden") ||
      contains(support.withheld, "grad_input")) {
    recipe.request.contractive = true;
  }
  if (settings_.threads > 0) recipe.request.threads = settings_.threads;
  recipe.request.support = &support;
  recipe.request.weights = settings_.weights ? &*settings_.weights : nullptr;
  Case subject = recipe.draw();
  if (!support.backward) drop_backward(subject);
  return without_withheld(backend, std::move(subject));
}

Batch::Examined Batch::examine(CaseRunner& runner, Case subject, SecondOffers& offers) {
  Outcome outcome;
  if (hangs_.at(&subject.layer->cell()) >= kMostHangsInALayer) {
    outcome.skipped = "the kernel has hung too often in this layer";
  } else {
    const Task task{.measure = subject.data == "ordinary" && subject.property.empty() &&
                               !settings_.stop_at_first_failure};
    Answer answer = runner.ask(subject, task, timeout_for(subject, settings_));
    outcome = std::move(answer.outcome);
    offers.note(subject, outcome);
    if (answer.related) {
      // If that case fails by itself, the experiment has nothing to do with it.
      answer.related->property.clear();
      runner.restart();
      Outcome alone = runner.ask(*answer.related, task, settings_.timeout).outcome;
      if (alone.failed())
        std::tie(subject, outcome) = std::pair(std::move(*answer.related), std::move(alone));
    }
  }
  if (const auto hang = outcome.properties.find("no_hang");
      hang != outcome.properties.end() && !hang->second) {
    ++hangs_.at(&subject.layer->cell());
  }
  std::vector<std::string> essential = essential_classes_of(subject);
  // What is wrong in one of a network's parts alone has nothing to do with the wiring.
  for (const Part& part :
       outcome.failed() && subject.layer->is_network() ? subject.layer->parts : std::vector<Part>()) {
    Case single = fuzz::restacked(subject, {part.layer, 1, part.side});
    Outcome alone = runner.ask(single, {}, settings_.timeout).outcome;
    if (!alone.failed()) continue;
    std::tie(subject, outcome) = std::pair(std::move(single), std::move(alone));
    break;
  }
  outcome.classes = fuzz::classes_of(subject);
  outcome.essential = std::move(essential);
  outcome.features = features_of(subject);
  if (outcome.properties.contains("dropout")) outcome.features.emplace_back("dropout");
  outcome.ordinary = fuzz::is_ordinary(subject) && outcome.judgement.worst().has_value();
  if (outcome.findings.empty()) subject.tensors = subject.initial = {};
  return {std::move(subject), std::move(outcome)};
}

std::vector<Batch::Examined> Batch::offer_again(CaseRunner& runner, const SecondOffers& offers,
                                                std::mutex& recording) {
  std::vector<Examined> failed;
  for (const SecondOffers::Offer& offer : offers.offers()) {
    if (settings_.interrupted() || hangs_.at(&offer.subject.layer->cell()) >= kMostHangsInALayer) continue;
    SecondOffers unused;
    Examined again = examine(runner, offer.subject, unused);
    if (again.outcome.failed()) {
      failed.push_back(std::move(again));
    } else if (const std::string difference = offer.difference(again.outcome); !difference.empty()) {
      const std::lock_guard record_lock(recording);
      std::vector<std::string>& gaps =
          row_of(report_, row_key(candidate_.backend, offer.subject)).evidence->gaps;
      if (gaps.empty()) gaps.push_back(difference);
    }
  }
  return failed;
}

bool Batch::record(Examined& examined) {
  auto& [subject, outcome] = examined;
  triage_.explain_and_shrink(subject, outcome);
  for (Finding& finding : outcome.findings) {
    if (finding.case_summary.empty())
      finding.case_summary = fuzz::summary_of(subject, candidate_.backend.data_format.convention);
  }
  seqparity::record(report_, row_key(candidate_.backend, subject), outcome);
  return !(settings_.stop_at_first_failure && outcome.failed());
}

void Batch::run(const std::function<Maker()>& next, Index total,
                const std::function<void(const Outcome&)>& recorded) {
  std::mutex drawing;
  std::mutex recording;
  Index drawn = 0;
  Index done = 0;
  std::map<Index, Examined> waiting;
  std::atomic<bool> draw_more = true;
  bool record_more = true;
  std::exception_ptr error;

  const auto take = [&](Examined& examined) {
    record_more = record(examined);
    if (recorded) recorded(examined.outcome);
  };
  const auto work = [&] {
    try {
      const std::unique_ptr<CaseRunner> runner = candidate_.runner();
      SecondOffers offers;
      while (draw_more && !settings_.interrupted()) {
        std::unique_lock draw_lock(drawing);
        const Maker make = next();
        if (!make) break;
        const Index index = drawn++;
        draw_lock.unlock();

        Examined examined = examine(*runner, make(), offers);
        if (settings_.stop_at_first_failure && examined.outcome.failed()) draw_more = false;
        const std::lock_guard record_lock(recording);
        waiting.emplace(index, std::move(examined));
        for (; record_more && waiting.contains(done); waiting.erase(done++)) {
          take(waiting.at(done));
          if (settings_.progress) settings_.progress(candidate_.backend.name, done + 1, total);
        }
      }
      if (!draw_more) return;
      for (Examined& failed : offer_again(*runner, offers, recording)) {
        const std::lock_guard record_lock(recording);
        if (record_more) take(failed);
      }
    } catch (...) {
      const std::lock_guard record_lock(recording);
      draw_more = record_more = false;
      if (!error) error = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> others;
    for (int job = 1; job < settings_.jobs && !candidate_.program.empty(); ++job) others.emplace_back(work);
    work();
  }
  if (error) std::rethrow_exception(error);
  for (const auto& [layer, hangs] : hangs_) {
    if (hangs >= kMostHangsInALayer)
      report_.undecided.push_back(text(candidate_.backend.name, " hung too often to finish ", layer->name));
  }
}

}  // namespace seqparity
