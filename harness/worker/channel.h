#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "harness/worker/task.h"

// The messages between the gate and a worker, over one socket, and from the worker's supervisor over another.

namespace seqparity::channel {

/// The worker's end of the socket.
inline constexpr int kWorkerSocket = 3;

/// The supervisor's end of its own.
inline constexpr int kSupervisorSocket = 0;

enum class Kind : char {
  started,         ///< The worker's first message: its name in /proc.
  ready,           ///< Its second, unless that is an error: the backend is loaded.
  task,            ///< To the worker: encode_task().
  lingering_task,  ///< The same, but the kernel's own threads get time to go wrong before the answer.
  enters_forward,  ///< A kernel call starts.
  enters_backward,
  enters_release,  ///< This one may come inside another.
  leaves_kernel,
  fault_side,    ///< From the signal handler: on which side of a tensor the kernel hit a guard page...
  fault_tensor,  ///< ...and the tensor's name.
  related,       ///< Before the outcome, if there is one: Answer::related.
  result,        ///< Before the outcome, if there is one.
  outcome,       ///< Ends the answer.
  error,         ///< Ends it too: the message of an Error.
  gives_up,      ///< The worker cannot go on, because of one of the deeds below.
  ended,         ///< From the supervisor: ChildProcess::Ending::how.
  ended_after_signal,
};

inline constexpr const char* kEndedThread = "ended the thread that called it";
inline constexpr const char* kClosedSocket = "closed descriptor 3, which is not its own";
inline constexpr const char* kWroteToSocket = "wrote to descriptor 3, which is not its own";

struct Message {
  Kind kind;
  std::string payload;
};

/// Called in place of blocking. It returns once the socket is ready, or false if the other end is gone.
using Wait = std::function<bool()>;

/// False if the other end is gone. Safe in a signal handler.
bool send(int socket, Kind kind, std::string_view payload = {}, const Wait& wait = {});
/// Nothing if the other end is gone. Bytes that are no message give gives_up, with kWroteToSocket.
std::optional<Message> receive(int socket, const Wait& wait = {});

std::string encode_task(const Case& subject, const Task& task);
std::pair<Case, Task> decode_task(std::string_view bytes);

}  // namespace seqparity::channel
