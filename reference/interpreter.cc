#include "reference/interpreter.h"

namespace seqparity::reference {

template class Interpreter<float>;
template class Interpreter<double>;

}  // namespace seqparity::reference
