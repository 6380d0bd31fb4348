#pragma once

#include <cmath>

#include "core/text.h"
#include "layers/all.h"
#include "reports/evidence.h"
#include "reports/status.h"
#include "reports/writers.h"

namespace seqparity {

inline RowKey key_for(std::string backend = "mine", DType dtype = DType::float32) {
  return {std::move(backend), &gru_layer(), dtype};
}

/// Adds a row that needs coverage, as `check` and `fuzz` do.
inline void declare(Report& report, const std::string& backend, const Support& support) {
  Row& row = row_of(report, {backend, support.layer, support.dtype});
  row.evidence.emplace();
  require_coverage(row, support);
}

/// With one backend, which declares gru in float32, and no gradients of weights.
inline Report report_on_gru(const std::string& name = "mine", bool backward = true) {
  Report report = start_report("check", 7);
  add_backend(report, {.name = name, .claims = {Claim::rerun}, .code_path = "AVX2"});
  declare(
      report, name,
      {.layer = &gru_layer(), .backward = backward, .withheld = {"grad_gate_weight", "grad_state_weight"}});
  return report;
}

inline TensorJudgement judged(std::string name, Verdict verdict) {
  const double ratio = verdict == Verdict::fail ? 40 : 0.25;
  const Direction direction = name.starts_with("grad_") ? Direction::backward : Direction::forward;
  return {.name = std::move(name),
          .direction = direction,
          .verdict = verdict,
          .elements = 6,
          .resolution = 0x1p-16,
          .worst = {{.row = 4, .sequence = 1, .step = 2, .gate = "u", .column = 3},
                    0.5,
                    0.25,
                    0.25 / ratio,
                    ratio},
          .end_to_end_error = 1e-7,
          .ratio_by_step = {0, 0.1, ratio}};
}

inline Outcome outcome_of(Verdict forward, std::optional<Verdict> backward = Verdict::pass) {
  Outcome outcome{
      .ordinary = true,
      .classes = {"width:17", "layout:ties"},
      .essential = {"ordinary_values", "several_steps", "several_sequences", "several_columns"},
      .judgement = {.tensors = {judged("hidden", forward)}, .forward = forward, .backward = backward},
      .properties = {{"same_bits_on_rerun", true}, {"same_bits_in_any_batch", false}, {"isolation", true}}};
  if (backward) outcome.judgement.tensors.push_back(judged("grad_input", *backward));
  return outcome;
}

inline Outcome failed_outcome(const std::string& explanation = "origin_mode") {
  Outcome outcome = outcome_of(Verdict::fail);
  outcome.findings = {{.property = "forward_bound",
                       .direction = Direction::forward,
                       .tensor = "hidden",
                       .message = "hidden is wrong",
                       .miss = outcome.judgement.tensors[0].worst,
                       .heat_map = {4, 3, 2, 3, {0, 0.5, 40, 1e4, INFINITY, NAN}},
                       .explanation = explanation,
                       .diagnosis = "matches with origin_mode=true",
                       .case_summary = "2 sequences, width 3",
                       .case_file = "case.safetensors",
                       .replay = "seqparity replay case.safetensors --backend mine"}};
  return outcome;
}

/// Has every section and every optional field, and `user_text` wherever a user can put any.
inline Report full_report(const std::string& user_text = "mine") {
  Report report = report_on_gru(user_text);
  report.command += " " + user_text;
  report.seed = UINT64_MAX;
  report.shards = {3, {2}};
  report.notes = {user_text};
  report.backends[0].campaign = user_text;
  Evidence& evidence = *report.backends[0].rows[0].evidence;
  evidence.gaps = evidence.limits = {user_text};
  evidence.absent = {"grad_bias"};
  evidence.names = {{"grad_bias", user_text}};
  report.waivers = {{user_text, "gru", "forward_bound", user_text, "float32", "hidden", "gate_order"},
                    {user_text, "gru", "isolation", user_text}};
  Outcome failed = failed_outcome();
  Finding& finding = failed.findings[0];
  finding.message = finding.diagnosis = finding.case_summary = finding.replay = user_text;
  failed.classes.push_back("family:" + user_text);
  for (const Outcome& outcome : {outcome_of(Verdict::pass), outcome_of(Verdict::suspect), failed,
                                 failed_outcome("gate_order"), Outcome{.skipped = user_text}}) {
    record(report, key_for(user_text), outcome);
  }
  record(report, {user_text, &lstm_layer(), DType::float32, user_text},
         outcome_of(Verdict::inconclusive, {}));
  add_backend(report, {.name = "absent", .unavailable = user_text}, false);
  report.selftest = {{user_text,
                      user_text,
                      Expectation::fail,
                      Expectation::fail,
                      3,
                      "forward_bound",
                      "origin_mode",
                      user_text,
                      DiagnosisGrade::right,
                      1,
                      2,
                      true,
                      {"1e-4"}},
                     {"fused", "correct", Expectation::pass, Expectation::pass, 900}};
  return report;
}

}  // namespace seqparity
