// In a file of its own because each precision takes long to compile.

#include "oracle/digits.h"
#include "oracle/evaluation.h"
#include "oracle/truth.h"

namespace seqparity {

Result finer_truth(const Case& subject, DType dtype) {
  return oracle::evaluate<oracle::Digits<100>>(subject, dtype);
}

}  // namespace seqparity
