#include "optimized/cpu/simd/target.h"

namespace seqparity::optimized {
extern constinit const Target kPortable = make_target("portable");
}
