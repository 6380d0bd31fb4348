// Stands in for this folder in a build without the self-test.

#include "core/error.h"
#include "selftest/kernels/kernels.h"

namespace seqparity {

const std::vector<SelftestKernel>& selftest_kernels() {
  throw Error(
      "this build lacks the self-test's kernels: run ci/test, or configure with -DSEQPARITY_SELFTEST=ON");
}

}  // namespace seqparity
