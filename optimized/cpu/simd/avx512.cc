#ifdef __x86_64__
#define SEQPARITY_HIGHWAY_TARGET HWY_AVX3
#include "optimized/cpu/simd/target.h"

namespace seqparity::optimized {
extern constinit const Target kAvx512 = make_target("avx512");
}
#endif
