#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cases/backend.h"
#include "cases/finding.h"
#include "core/text.h"
#include "reports/machine.h"
#include "reports/waivers.h"

// What a run found. Its size does not grow with the number of cases. status.h says what it comes to.

namespace seqparity {

using Counts = std::map<std::string, Index>;

/// Appends the items that are not there yet.
template <class Item>
void add_new(std::vector<Item>& to, const std::vector<Item>& items) {
  for (const Item& item : items) {
    if (!contains(to, item)) to.push_back(item);
  }
}

struct VerdictCounts {
  Index pass = 0;
  Index inconclusive = 0;
  Index suspect = 0;
  Index fail = 0;  ///< Waived or not.

  Index total() const { return pass + inconclusive + suspect + fail; }
  Index decided() const { return total() - inconclusive; }
  void add(Verdict verdict);
  VerdictCounts& operator+=(const VerdictCounts& other);
};

/// The worst error over bound from one step up to the next entry's. Later entries span more steps.
struct StepRatio {
  Index from_step = 0;
  double ratio = 0;
};

struct TensorSummary {
  Direction direction = Direction::forward;
  VerdictCounts verdicts;
  Index not_judged = 0;  ///< Cases in which it was wanted, but not in the result.
  std::optional<Miss> worst;
  std::optional<double> end_to_end_error;   ///< The largest.
  std::optional<double> resolution;         ///< The coarsest of its passes.
  std::optional<double> finest_resolution;  ///< Of its passes in cases that are in every essential class.
  /// How many of its verdicts the sensitivity bound gave. Unset in a report of the first release.
  std::optional<Index> by_sensitivity;
  std::vector<StepRatio> by_step;

  TensorSummary& operator+=(const TensorSummary& other);
};

struct DirectionSummary {
  bool required = false;   ///< Without a pass here, the backend is undecided.
  VerdictCounts verdicts;  ///< One for each case.
};

struct PropertyCounts {
  Index held = 0;
  Index broken = 0;
};

/// Findings of one property, severity, explanation and waiver.
struct FindingGroup {
  Finding example;  ///< The first that can be replayed, or else the first.
  Index count = 0;
  std::optional<Waiver> waiver;
};

/// What came of the cases in one essential class. Tensors that are all zeros are not counted.
struct ClassEvidence {
  Index offered = 0;
  Index declined = 0;
  Index ended = 0;        ///< By a crash, a hang or an error, with no result.
  VerdictCounts forward;  ///< Of outputs, but for intermediates and offsets.
  VerdictCounts backward;
  std::map<std::string, VerdictCounts> tensors;
};

/// The cases in which a main output, or a gradient, was decided and was not all zeros.
struct DecidedCases {
  Index forward = 0;
  Index backward = 0;

  Index in(Direction direction) const { return direction == Direction::forward ? forward : backward; }
  DecidedCases& operator+=(const DecidedCases& other);
};

/// What the rule of evidence.h goes by.
struct Evidence {
  std::map<std::string, ClassEvidence> classes;  ///< Empty if the user chose the cases.
  DecidedCases decided;
  std::map<std::string, DecidedCases> features;  ///< For each of features_within().
  std::vector<std::string> needed;               ///< Gradients that need passes, returned or not.
  VerdictCounts ordinary_forward, ordinary_backward;
  std::vector<std::string> gaps;             ///< What single cases left undecided, each in one line.
  std::vector<std::string> limits;           ///< Declared, each in the words of a skip.
  std::vector<std::string> absent;           ///< Results that were declared absent.
  std::map<std::string, std::string> names;  ///< The kernel's names for ours, if it has others.

  Evidence& operator+=(const Evidence& other);
};

/// One backend on one layer, type and contract.
struct Row {
  std::string layer;
  std::string dtype;
  std::string contract;
  Index cases = 0;  ///< Not counting those skipped.
  Index ordinary = 0;
  Index ordinary_inconclusive = 0;
  DirectionSummary forward;
  DirectionSummary backward;
  std::map<std::string, TensorSummary> tensors;
  std::map<std::string, PropertyCounts> properties;
  Counts classes;
  Counts skipped;                    ///< By reason.
  std::optional<Evidence> evidence;  ///< Unset in a report of the first release.
  std::vector<FindingGroup> findings;

  DirectionSummary& in(Direction direction) { return direction == Direction::forward ? forward : backward; }
  const DirectionSummary& in(Direction direction) const {
    return direction == Direction::forward ? forward : backward;
  }
  /// Adds to the group of the same kind, if there is one.
  void add(const FindingGroup& group);
  /// Keeps this row's layer, type and contract.
  Row& operator+=(const Row& other);
};

/// The groups of a row that have one cause, severity and waiver.
struct Fault {
  const FindingGroup* finding = nullptr;  ///< The first that can be replayed, or else the first.
  std::vector<const FindingGroup*> symptoms;
};
std::vector<Fault> faults_of(const Row& row);

struct BackendReport {
  std::string name;
  bool named = true;        ///< The user asked for it, so it is undecided if it cannot run.
  std::string unavailable;  ///< Why it was not run; empty if it was.
  std::vector<std::string> code_paths;
  std::vector<std::string> claims;      ///< Declared. Other bit-for-bit properties are only measured.
  std::optional<std::string> campaign;  ///< The options of `fuzz` that all its shards must share.
  std::vector<Row> rows;

  /// Adds the row if it is new. An empty contract means that of the type.
  Row& row(std::string_view layer, std::string_view dtype, std::string_view contract);
};

enum class Expectation { pass, warning, fail, undecided };
enum class DiagnosisGrade { none, right, wrong };
std::string_view name_of(Expectation expectation);
std::string_view name_of(DiagnosisGrade grade);

/// What the gate said of one of its own faulty or correct kernels.
struct SelftestRow {
  std::string kernel;
  std::string kind;
  Expectation expected = Expectation::fail;
  Expectation observed = Expectation::undecided;
  Index cases = 0;
  std::string property;
  std::string explanation;
  std::string diagnosis;
  DiagnosisGrade grade = DiagnosisGrade::none;
  std::optional<Index> shrunk_sequences;
  std::optional<Index> shrunk_rows;
  std::optional<bool> replay_reproduces;  ///< Unset if there was nothing to replay.
  std::vector<std::string> rejected_by;   ///< Names of fixed_tolerances().
};

struct Shards {
  Index count = 1;
  std::vector<Index> present = {1};  ///< From 1 to count, in order.
  bool merged = false;               ///< The report stands for the whole campaign, so none may be missing.
};

struct Report {
  std::string version;  ///< Of the tool.
  std::string command;  ///< Such as "check --quick", without what differs between shards.
  std::vector<Machine> machines;
  std::optional<std::uint64_t> seed;
  Shards shards;
  bool strict = false;  ///< Warnings are failures.
  Waivers waivers;      ///< Set these before recording.
  std::vector<BackendReport> backends;
  std::vector<SelftestRow> selftest;
  std::vector<std::string> failures;   ///< Those that belong to no backend, such as a changed golden file.
  std::vector<std::string> undecided;  ///< The caller's own reasons why it cannot conform: "interrupted".
  std::vector<std::string> notes;      ///< Shown, but decide nothing.
  /// For a model: one plain line for each of its layers, which stands for that layer's table.
  std::optional<std::vector<std::string>> summary;

  /// Adds the backend, with no rows, if it is new.
  BackendReport& backend(std::string_view name);
};

/// With this tool's version and this machine.
Report start_report(std::string command, std::optional<std::uint64_t> seed = std::nullopt);

/// With no rows yet. If it is not `named` and is unavailable, it is only listed as not run.
BackendReport& add_backend(Report& report, const Backend& backend, bool named = true);

/// The row of a case or a support.
struct RowKey {
  std::string backend;
  const Layer* layer = nullptr;
  DType dtype = DType::float32;
  std::string contract;  ///< Empty means that of the type.
};

/// Adds it if it is new.
Row& row_of(Report& report, const RowKey& key);

/// What the judgement shows and the outcome's own findings leave unsaid. One finding speaks for the whole
/// case, unless it is waived: then it speaks only for its own tensor.
std::vector<Finding> unsaid_findings(const Waivers& waivers, const RowKey& key, const Outcome& outcome);

/// Counts the outcome, with its unsaid_findings().
void record(Report& report, const RowKey& key, const Outcome& outcome);

}  // namespace seqparity
