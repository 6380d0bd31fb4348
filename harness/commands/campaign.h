#pragma once

#include "harness/commands/batch.h"

namespace seqparity {

struct Campaign {
  double seconds = 0;  ///< 0 means no limit.
  Index cases = 0;     ///< For all shards together; 0 means no limit.
  Index shard = 1;     ///< From 1.
  Index shards = 1;
  Index backends = 1;  ///< That share the seconds.
};

/// Fuzzes one backend. Case k of a seed goes to shard k % shards + 1, so shards never share a case. Each
/// shard starts with the essential cases of every layer and type.
void fuzz_backend(const Candidate& candidate, const Settings& settings, const Campaign& campaign,
                  Report& report);

}  // namespace seqparity
