#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

#include "harness/worker/channel.h"

namespace seqparity {

/// Thrown when a child gives no message. Nothing is left to do but stop() it.
struct Silence {
  enum class Reason : std::uint8_t {
    ended,
    late,
    misbehaved,
    interrupted,  ///< interrupt_flag() is set, and the message did not come soon.
  };

  Reason reason;
  std::string deed;  ///< How it misbehaved, as for give_up().
};

/// `program mode name`, which calls start_supervised(), loads a backend and says that it is ready. It is
/// killed with this, as is every process that it started.
class ChildProcess {
 public:
  /// How long to wait for one whole message.
  struct Patience {
    double seconds;
    bool only_while_idle = false;  ///< The count starts again whenever the child's main thread is at work.
  };

  struct Ending {
    std::string how;  ///< "signal 11 (Segmentation fault)" or "exit status 1"; empty if stop() ended it.
    /// An interrupt signal reached it from outside, so what went wrong there may not be its own fault.
    bool signalled = false;
  };

  /// Waits until it is ready: for `timeout` seconds, but at least 10. Throws Error if it cannot be started or
  /// does not get that far, and Silence only for an interruption.
  ChildProcess(const std::filesystem::path& program, const std::string& mode, const std::string& name,
               double timeout);
  ~ChildProcess() { stop(); }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// The payload of its Kind::ready.
  const std::string& greeting() const { return greeting_; }

  /// Both throw Silence. That the child has ended shows only in receive(), after its last messages.
  void send(channel::Kind kind, std::string_view payload, Patience patience) const;
  channel::Message receive(Patience patience) const;

  Ending stop();

 private:
  void spawn(const std::filesystem::path& program, const std::string& mode, const std::string& name);
  channel::Wait waiting(short event, Patience patience) const;

  pid_t supervisor_ = 0;
  int supervisor_socket_ = -1;
  int socket_ = -1;
  std::filesystem::path stat_file_;  ///< The child's, in /proc.
  std::string greeting_;
};

/// "ended with exit status 1", or the deed. Empty if the child was only late.
std::string what_happened(const Silence& silence, const ChildProcess::Ending& ending);

}  // namespace seqparity
