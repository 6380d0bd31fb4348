#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cases/case.h"

namespace seqparity {

/// How any command that runs a backend goes about it.
struct Settings {
  std::vector<const Layer*> layers;  ///< Empty means all.
  std::uint64_t seed = 1;
  bool quick = false;
  bool large = false;
  int threads = 0;       ///< For every kernel call; 0 leaves it to the case.
  int jobs = 1;          ///< Worker processes at once.
  double timeout = 30;   ///< Seconds for one kernel call.
  Index max_memory = 0;  ///< Bytes; 0 means half the RAM.
  /// Where failing cases are saved. If it is empty, they are not.
  std::filesystem::path output;

  /// The parameters, widths and attributes of a user's own model, in place of drawn ones. See fix_weights().
  std::optional<Case> weights;

  bool stop_at_first_failure = false;

  /// Set from any thread or a signal handler, it ends the run early with what was found.
  const std::atomic<bool>* interrupt = nullptr;
  /// Called after each case. `total` is 0 if it is not known, and kPercent while one long case is being
  /// judged.
  static constexpr Index kPercent = -1;
  std::function<void(const std::string& backend, Index done, Index total)> progress;

  bool interrupted() const { return interrupt != nullptr && interrupt->load(); }
  Index memory_limit() const;
  /// Sets `weights`, and `layers` to its layer. Throws Error if that has no parameters or is not in `layers`.
  void fix_weights(Case model);
  /// Throws Error with the estimate if `bytes` is more than the limit.
  void require_memory(double bytes) const;
};

/// The seconds allowed to one kernel call of a case.
double timeout_for(const Case& subject, const Settings& settings);

}  // namespace seqparity
