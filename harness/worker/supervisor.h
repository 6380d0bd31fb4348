#pragma once

#include <csignal>
#include <string>
#include <string_view>

#include "harness/worker/channel.h"

// The far side of a ChildProcess. The process that the gate spawns is a supervisor, which runs no code of a
// kernel. It forks the child that does, so that whatever happens there, somebody is left to end it and all
// that it started, even if the gate was killed.

namespace seqparity {

/// Blocked in a supervisor from its first instruction.
sigset_t supervised_signals();

/// "signal 11 (Segmentation fault)" or "exit status 1".
std::string describe_wait_status(int status);

/// Forks, and returns only in the child. That has a process group of its own, leaves no core file, and
/// ignores an interrupt signal unless it comes from that group. Call it before anything starts CUDA.
void start_supervised();

/// Whether this is that child, and not a fork of it. Safe in a signal handler.
bool is_supervised();

/// Sends the gate a message, or ends the process if it cannot. A fork that has returned from a plug-in into
/// our code ends here too.
void tell_gate(channel::Kind kind, std::string_view payload = {});

/// Ends the process, because of what a plug-in did: "ended the thread that called it".
[[noreturn]] void give_up(std::string_view deed);

}  // namespace seqparity
