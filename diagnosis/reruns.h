#pragma once

#include <vector>

#include "diagnosis/diagnosis.h"
#include "fuzz/generate.h"
#include "fuzz/random.h"

namespace seqparity::diagnosis {

/// A failing case, and its kernel to try on others like it.
class Reruns {
 public:
  Reruns(const KernelAtHand& kernel, Case failing);

  fuzz::Random random;

  const Case& failing() const { return failing_; }
  const Backend& backend() const { return kernel_.backend; }
  Outcome examine(const Case& subject) const { return kernel_.perform(subject, {}); }
  bool fails(const Case& subject) const { return examine(subject).failed(); }
  bool is_right(const Case& subject) const;

  /// With the failing case's attributes, optional tensors and way of calling.
  Case sibling(Index width, const std::string& data = "ordinary",
               const fuzz::Lengths& lengths = {2, 5, 3, 6, 1});
  /// The same with the default activations and every optional input but an input weight, as far as the kernel
  /// takes that. There the equations are told apart best.
  Case plain_sibling(const fuzz::Lengths& lengths);

  /// Looks for failing cases like this one. False if it does not fail itself.
  bool gather_witnesses();
  /// The fullest first.
  const std::vector<Case>& witnesses() const { return witnesses_; }
  bool fails_on_ordinary_cases() const { return fails_on_ordinary_cases_; }
  /// The best explanation of the first witness's result that accounts for all the others, and stands up to
  /// further cases.
  std::optional<Explanation> fitting_all_witnesses();
  /// Whether each witness is right once it is changed.
  bool always_cures(const std::function<void(Case&)>& change) const;

 private:
  Case drawn(fuzz::CaseRequest request, Index width, const std::string& data, const fuzz::Lengths& lengths);
  bool fits(const Case& subject, const Explanation& explanation) const;
  Explanation at_its_largest(Explanation explanation);
  bool is_believable(const Explanation& explanation);
  bool only_products_are_wrong();

  const KernelAtHand& kernel_;
  Case failing_;
  std::vector<Case> witnesses_;
  bool fails_on_ordinary_cases_ = false;
};

}  // namespace seqparity::diagnosis
