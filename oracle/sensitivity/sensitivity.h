#pragma once

#include "cases/finding.h"
#include "oracle/bounds.h"
#include "oracle/sensitivity/slices.h"

namespace seqparity::oracle {

/// The sensitivity bound of a recurrent layer or a network: first-order, and partly statistical.
class Sensitivity {
 public:
  /// As for Slices.
  Sensitivity(const Case& subject, const Result& result, const Contract& contract,
              const Graph* equations = nullptr, Progress progress = {}, int threads = 1);

  /// Whether it has anything to say of such a case.
  static bool applies(const Case& subject, const Graph* equations);

  /// Four spreads around each exact value.
  const Bounds& bounds() const { return bounds_; }
  std::optional<Index> judgeable_steps() const { return linearisation_.judgeable_steps(); }

  /// What it means if elements of one direction lie outside bounds(), as far as the adjoint passes tell:
  /// `fail` if no roundings together could put them there, `suspect` if they are only unlikely, and
  /// `inconclusive` if there are too many to look into. Bounds that were too narrow by chance, or that say
  /// nothing, are widened to hold the result. Without `certify` there is no adjoint pass, and all that lies
  /// outside is suspect.
  Verdict weigh(const Result& result, Direction direction, bool certify);

 private:
  struct Outlier {
    const std::string* tensor;
    Index at;
    double ratio;  ///< Error over bound.
  };

  std::vector<Outlier> outliers_in(const Result& result, Direction direction);
  Probes probes_for(const Result& result, const std::vector<Outlier>& outliers, Lanes& moved) const;
  void excuse(const Result& result, const Outlier& outlier);

  const Case& subject_;
  Contract contract_;
  Slices linearisation_;
  Estimates estimates_;
  Bounds bounds_;
};

/// What stands in for bounds_for() where a layer hides its state: sixteen spreads around each exact value.
Bounds wide_sensitivity_bounds(const Case& subject, const std::vector<std::string>& names,
                               const Contract& contract);

}  // namespace seqparity::oracle
