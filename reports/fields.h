#pragma once

#include <type_traits>

#include "cases/task.h"
#include "reports/status.h"

// The one list of each struct's fields, for JSON and for the workers' messages, in both directions:
// each_field() calls visit(name, field). The names are those of report.schema.json.

namespace seqparity {

/// `Struct`, const or not.
template <class T, class Struct>
concept Like = std::is_same_v<std::remove_const_t<T>, Struct>;

void each_field(Like<Position> auto& position, const auto& visit) {
  visit("row", position.row);
  visit("sequence", position.sequence);
  visit("step", position.step);
  visit("gate", position.gate);
  visit("column", position.column);
}

void each_field(Like<Miss> auto& miss, const auto& visit) {
  visit("position", miss.position);
  visit("got", miss.got);
  visit("expected", miss.expected);
  visit("bound", miss.bound);
  visit("ratio", miss.ratio);
}

void each_field(Like<HeatMap> auto& map, const auto& visit) {
  visit("tensor_rows", map.tensor_rows);
  visit("tensor_columns", map.tensor_columns);
  visit("rows", map.rows);
  visit("columns", map.columns);
  visit("ratios", map.ratios);
}

void each_field(Like<Finding> auto& finding, const auto& visit) {
  visit("severity", finding.severity);
  visit("property", finding.property);
  visit("direction", finding.direction);
  visit("tensor", finding.tensor);
  visit("message", finding.message);
  visit("miss", finding.miss);
  visit("explanation", finding.explanation);
  visit("diagnosis", finding.diagnosis);
  visit("site", finding.site);
  visit("case_summary", finding.case_summary);
  visit("case_file", finding.case_file);
  visit("replay", finding.replay);
  visit("heat_map", finding.heat_map);
}

void each_field(Like<TensorJudgement> auto& tensor, const auto& visit) {
  visit("name", tensor.name);
  visit("direction", tensor.direction);
  visit("verdict", tensor.verdict);
  visit("elements", tensor.elements);
  visit("outside", tensor.outside);
  visit("resolution", tensor.resolution);
  visit("all_zero", tensor.all_zero);
  visit("by_sensitivity", tensor.by_sensitivity);
  visit("worst", tensor.worst);
  visit("first", tensor.first);
  visit("end_to_end_error", tensor.end_to_end_error);
  visit("ratio_by_step", tensor.ratio_by_step);
  visit("heat_map", tensor.heat_map);
}

void each_field(Like<Judgement> auto& judgement, const auto& visit) {
  visit("tensors", judgement.tensors);
  visit("not_judged", judgement.not_judged);
  visit("forward", judgement.forward);
  visit("backward", judgement.backward);
  visit("judgeable_steps", judgement.judgeable_steps);
}

void each_field(Like<EditKey> auto& edit, const auto& visit) {
  visit("kind", edit.kind);
  visit("site", edit.site);
  visit("key", edit.key);
  visit("constant", edit.constant);
}

void each_field(Like<Explanation> auto& explanation, const auto& visit) {
  visit("id", explanation.id);
  visit("words", explanation.words);
  visit("site", explanation.site);
  visit("edit", explanation.edit);
  visit("tentative", explanation.tentative);
  visit("error", explanation.error);
}

void each_field(Like<Outcome> auto& outcome, const auto& visit) {
  visit("skipped", outcome.skipped);
  visit("ordinary", outcome.ordinary);
  visit("classes", outcome.classes);
  visit("essential", outcome.essential);
  visit("features", outcome.features);
  visit("judgement", outcome.judgement);
  visit("properties", outcome.properties);
  visit("findings", outcome.findings);
  visit("explanations", outcome.explanations);
}

void each_field(Like<Task> auto& task, const auto& visit) {
  visit("kind", task.kind);
  visit("measure", task.measure);
  visit("confirm", task.confirm);
}

void each_field(Like<Machine> auto& machine, const auto& visit) {
  visit("cpu", machine.cpu);
  visit("cores", machine.cores);
  visit("os", machine.os);
}

void each_field(Like<Waiver> auto& waiver, const auto& visit) {
  visit("backend", waiver.backend);
  visit("layer", waiver.layer);
  visit("property", waiver.property);
  visit("reason", waiver.reason);
  visit("dtype", waiver.dtype);
  visit("tensor", waiver.tensor);
  visit("explanation", waiver.explanation);
}

void each_field(Like<VerdictCounts> auto& counts, const auto& visit) {
  visit("pass", counts.pass);
  visit("inconclusive", counts.inconclusive);
  visit("suspect", counts.suspect);
  visit("fail", counts.fail);
}

void each_field(Like<StepRatio> auto& span, const auto& visit) {
  visit("from_step", span.from_step);
  visit("ratio", span.ratio);
}

void each_field(Like<TensorSummary> auto& tensor, const auto& visit) {
  visit("direction", tensor.direction);
  visit("verdicts", tensor.verdicts);
  visit("not_judged", tensor.not_judged);
  visit("worst", tensor.worst);
  visit("end_to_end_error", tensor.end_to_end_error);
  visit("resolution", tensor.resolution);
  visit("finest_resolution", tensor.finest_resolution);
  visit("by_sensitivity", tensor.by_sensitivity);
  visit("by_step", tensor.by_step);
}

void each_field(Like<DirectionSummary> auto& direction, const auto& visit) {
  visit("required", direction.required);
  visit("verdicts", direction.verdicts);
}

void each_field(Like<PropertyCounts> auto& counts, const auto& visit) {
  visit("held", counts.held);
  visit("broken", counts.broken);
}

void each_field(Like<FindingGroup> auto& group, const auto& visit) {
  visit("count", group.count);
  visit("waiver", group.waiver);
  visit("example", group.example);
}

void each_field(Like<ClassEvidence> auto& evidence, const auto& visit) {
  visit("offered", evidence.offered);
  visit("declined", evidence.declined);
  visit("ended", evidence.ended);
  visit("forward", evidence.forward);
  visit("backward", evidence.backward);
  visit("tensors", evidence.tensors);
}

void each_field(Like<DecidedCases> auto& cases, const auto& visit) {
  visit("forward", cases.forward);
  visit("backward", cases.backward);
}

void each_field(Like<Evidence> auto& evidence, const auto& visit) {
  visit("classes", evidence.classes);
  visit("decided", evidence.decided);
  visit("features", evidence.features);
  visit("needed", evidence.needed);
  visit("ordinary_forward", evidence.ordinary_forward);
  visit("ordinary_backward", evidence.ordinary_backward);
  visit("gaps", evidence.gaps);
  visit("limits", evidence.limits);
  visit("absent", evidence.absent);
  visit("names", evidence.names);
}

void each_field(Like<Row> auto& row, const auto& visit) {
  visit("layer", row.layer);
  visit("dtype", row.dtype);
  visit("contract", row.contract);
  visit("cases", row.cases);
  visit("ordinary", row.ordinary);
  visit("ordinary_inconclusive", row.ordinary_inconclusive);
  visit("forward", row.forward);
  visit("backward", row.backward);
  visit("tensors", row.tensors);
  visit("properties", row.properties);
  visit("classes", row.classes);
  visit("skipped", row.skipped);
  visit("evidence", row.evidence);
  visit("findings", row.findings);
}

void each_field(Like<BackendReport> auto& backend, const auto& visit) {
  visit("name", backend.name);
  visit("named", backend.named);
  visit("unavailable", backend.unavailable);
  visit("code_paths", backend.code_paths);
  visit("claims", backend.claims);
  visit("campaign", backend.campaign);
  visit("rows", backend.rows);
}

void each_field(Like<SelftestRow> auto& row, const auto& visit) {
  visit("kernel", row.kernel);
  visit("kind", row.kind);
  visit("expected", row.expected);
  visit("observed", row.observed);
  visit("cases", row.cases);
  visit("property", row.property);
  visit("explanation", row.explanation);
  visit("diagnosis", row.diagnosis);
  visit("grade", row.grade);
  visit("shrunk_sequences", row.shrunk_sequences);
  visit("shrunk_rows", row.shrunk_rows);
  visit("replay_reproduces", row.replay_reproduces);
  visit("rejected_by", row.rejected_by);
}

void each_field(Like<SelftestScore> auto& score, const auto& visit) {
  visit("rule", score.rule);
  visit("caught", score.caught);
  visit("rejected", score.rejected);
}

void each_field(Like<SelftestTotals> auto& totals, const auto& visit) {
  visit("faulty", totals.faulty);
  visit("correct", totals.correct);
  visit("scores", totals.scores);
  visit("diagnosed_right", totals.diagnosed_right);
  visit("diagnosed_wrong", totals.diagnosed_wrong);
  visit("replayed", totals.replayed);
  visit("reproduced", totals.reproduced);
}

void each_field(Like<Shards> auto& shards, const auto& visit) {
  visit("count", shards.count);
  visit("present", shards.present);
  visit("merged", shards.merged);
}

void each_field(Like<Report> auto& report, const auto& visit) {
  visit("version", report.version);
  visit("command", report.command);
  visit("machines", report.machines);
  visit("seed", report.seed);
  visit("shards", report.shards);
  visit("strict", report.strict);
  visit("failures", report.failures);
  visit("undecided", report.undecided);
  visit("notes", report.notes);
  visit("summary", report.summary);
  visit("waivers", report.waivers);
  visit("backends", report.backends);
  visit("selftest", report.selftest);
}

template <class T>
concept IsOptional = requires(T& value) { value.has_value(); };
template <class T>
concept IsMap = requires { typename T::mapped_type; };
template <class T>
concept IsList = !std::is_same_v<T, std::string> && requires(T& value) { value.emplace_back(); };

/// The names of an enum's values, in order.
template <class Enum>
std::vector<std::string> names_in() {
  if constexpr (std::is_same_v<Enum, Severity>) {
    return {"warning", "failure"};
  } else {
    constexpr int kCount = std::is_same_v<Enum, Direction> ? 2 : std::is_same_v<Enum, DiagnosisGrade> ? 3 : 4;
    std::vector<std::string> names(kCount);
    for (int i = 0; i < kCount; ++i) names[i] = name_of(static_cast<Enum>(i));
    return names;
  }
}

}  // namespace seqparity
