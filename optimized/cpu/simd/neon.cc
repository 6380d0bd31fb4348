#ifdef __aarch64__
#define SEQPARITY_HIGHWAY_TARGET HWY_NEON
#include "optimized/cpu/simd/target.h"

namespace seqparity::optimized {
extern constinit const Target kNeon = make_target("neon");
}
#endif
