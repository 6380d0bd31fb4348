#pragma once

#include <array>
#include <atomic>
#include <csignal>

namespace seqparity {

/// The signals that ask a run to end.
inline constexpr std::array<int, 3> kInterruptSignals = {SIGINT, SIGTERM, SIGHUP};

/// From now on these signals only set interrupt_flag(), but one that comes over a second after the first ends
/// the process. SIGHUP stays ignored under nohup.
void install_interrupt_handler();

const std::atomic<bool>& interrupt_flag();

}  // namespace seqparity
