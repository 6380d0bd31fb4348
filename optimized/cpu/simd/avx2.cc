#ifdef __x86_64__
#define SEQPARITY_HIGHWAY_TARGET HWY_AVX2
#include "optimized/cpu/simd/target.h"

namespace seqparity::optimized {
extern constinit const Target kAvx2 = make_target("avx2");
}
#endif
