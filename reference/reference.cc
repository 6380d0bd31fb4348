#include "reference/reference.h"

#include "reference/backend.h"
#include "reference/table.h"

namespace seqparity::reference {

template <class T>
const Kernels<T>& kernels() {
  return table<T>();
}

template const Kernels<float>& kernels();
template const Kernels<double>& kernels();

Backend backend() {
  Backend result = make_backend("reference", kernels<float>(), kernels<double>());
  result.claims = all_claims();
  result.code_path = "plain loops";
  return result;
}

}  // namespace seqparity::reference
