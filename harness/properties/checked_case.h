#pragma once

#include "fuzz/cut.h"
#include "fuzz/random.h"
#include "harness/guard/guarded_run.h"
#include "harness/properties/verdicts.h"

namespace seqparity {

/// What a broken property means.
struct Cause {
  std::string explanation;
  std::string diagnosis;
};

/// One case on one backend, while its experiment runs. Its own call is made first and has not failed.
class CheckedCase {
 public:
  CheckedCase(const Backend& of, const Case& on, const KernelWatch& watching);

  const Backend& backend;
  const Case& subject;
  const KernelWatch& watch;
  const Judging judging;
  const Vocabulary names;
  fuzz::Random random;
  GuardedRun first_run;
  Result result;  ///< Of the first run.
  Outcome outcome;
  std::optional<Case> wrong_on;  ///< For Answer::related.

  /// Makes and judges the case's own call.
  void start();

  /// A guarded run of a related case.
  Result run(const Case& related);
  const Limits& limits() const { return backend.support_for(*subject.layer, subject.dtype)->limits; }
  /// Takes over what a run did to memory.
  void note_findings(const GuardedRun& run);

  /// Notes whether a property held. Only its first finding is kept.
  void held(const std::string& property) {
    if (backend.can_break(property)) outcome.properties.emplace(property, true);
  }
  void broken(Finding finding);

  /// Requires `again`, a result for `related`, to be inside the bound. `when` starts the message.
  bool require_bound(const std::string& property, const Case& related, const Result& again,
                     const std::string& when, const Cause& cause);
  /// Measures a claim on the tensors that both results have, and requires it if the backend makes it.
  void compare_bits(Claim claim, const Result& first, const Result& second, const std::string& when,
                    const Cause& cause);

  /// The subject with other values of the same kind.
  Case with_other_values();

 private:
  void rerun_sparsely(const TensorJudgement& suspect);
};

/// The parts of a result that belong to these pieces. Sums over the batch, and tensors in batch order, are
/// left out.
Result part_of(const Case& subject, const Result& result, const std::vector<fuzz::Piece>& pieces);

}  // namespace seqparity
