#include "harness/worker/child_process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>

#include "core/error.h"
#include "core/text.h"
#include "harness/worker/interrupts.h"
#include "harness/worker/supervisor.h"

namespace seqparity {
namespace {

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The state of a process's main thread, as ps shows it. What cannot be read counts as running.
char main_thread_state(const std::filesystem::path& stat_file) {
  std::string line;
  std::getline(std::ifstream(stat_file), line, '\0');
  const std::size_t name_end = line.rfind(") ");
  return name_end == std::string::npos ? 'R' : line[name_end + 2];
}

}  // namespace

ChildProcess::ChildProcess(const std::filesystem::path& program, const std::string& mode,
                           const std::string& name, double timeout) {
  // Loading a large library takes long on a busy machine, however quick its kernels are meant to be. What has
  // loaded once must not run out of time because several load at once, or shrinking has cut the timeout.
  constexpr double kLeastSeconds = 10;
  static std::atomic<double> slowest = 0;
  const double seconds = std::max({timeout, kLeastSeconds, 4 * slowest});

  for (bool first = true;; first = false) {
    const auto start = std::chrono::steady_clock::now();
    spawn(program, mode, name);
    try {
      stat_file_ = text("/proc/", receive({seconds}).payload, "/stat");
      channel::Message message = receive({seconds});
      if (message.kind != channel::Kind::ready) {
        if (stop().signalled && first) continue;
        throw Error(message.payload);
      }
      greeting_ = std::move(message.payload);
      slowest = std::max(slowest.load(), seconds_since(start));
      return;
    } catch (const Silence& silence) {
      const Ending ending = stop();
      if (silence.reason == Silence::Reason::interrupted) throw;
      if (ending.signalled && first) continue;
      const std::string what = what_happened(silence, ending);
      throw Error(what.empty() ? text(name, ": it did not finish loading within ", seconds, " s")
                               : text(name, ": loading it ", what));
    }
  }
}

void ChildProcess::spawn(const std::filesystem::path& program, const std::string& mode,
                         const std::string& name) {
  std::array<int, 2> ends{-1, -1};
  std::array<int, 2> supervisor_ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0 ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, supervisor_ends.data()) != 0) {
    const std::string why = std::strerror(errno);
    for (const int end : ends) close(end);
    throw Error("cannot make a socket for the worker: " + why);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, supervisor_ends[1], channel::kSupervisorSocket);
  posix_spawn_file_actions_adddup2(&actions, ends[1], channel::kWorkerSocket);
  // What a kernel prints must not end up in a report that goes to standard output.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);

  // Outside our process group, the supervisor survives a SIGKILL to that, and clears up.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const sigset_t blocked = supervised_signals();
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  std::array<std::string, 3> words = {program.string(), mode, name};
  std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  // OpenBLAS's idle threads otherwise spin for long enough to slow the other workers. A user's setting
  // comes first, and wins.
  std::string brief_spin = "OPENBLAS_THREAD_TIMEOUT=16";
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  environment.insert(environment.end(), {brief_spin.data(), nullptr});

  pid_t process = 0;
  const int failure =
      posix_spawn(&process, arguments[0], &actions, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  for (const int end : {ends[1], supervisor_ends[1]}) close(end);
  if (failure != 0) {
    for (const int end : {ends[0], supervisor_ends[0]}) close(end);
    throw Error(text("cannot start the worker ", words[0], ": ", std::strerror(failure)));
  }
  supervisor_ = process;
  supervisor_socket_ = supervisor_ends[0];
  socket_ = ends[0];
  stat_file_.clear();
}

channel::Wait ChildProcess::waiting(short event, Patience patience) const {
  return [this, event, patience, waited = 0.0, counted = 0.0]() mutable {
    constexpr int kGlanceMilliseconds = 50;
    // A longer glance means that we were stopped ourselves, and the child perhaps with us.
    constexpr double kLongestGlance = 0.25;
    // After an interruption, quick calls still end, so that a finding in hand keeps its diagnosis.
    constexpr double kGraceSeconds = 1;
    while (true) {
      const auto start = std::chrono::steady_clock::now();
      // In this order, the child's last messages show no later than its end.
      std::array<pollfd, 2> sockets = {{{supervisor_socket_, POLLIN, 0}, {socket_, event, 0}}};
      const int ready = poll(sockets.data(), sockets.size(), kGlanceMilliseconds);
      const double glance = std::min(seconds_since(start), kLongestGlance);
      waited += glance;
      counted += glance;
      if (ready < 0) continue;
      if (ready > 0) return sockets[1].revents != 0;

      const char state = main_thread_state(stat_file_);
      // It may have sent more since the glance ended.
      if (poll(sockets.data(), sockets.size(), 0) != 0) continue;
      if (state == 'Z') throw Silence{Silence::Reason::ended};
      if (patience.only_while_idle && (state == 'R' || state == 'D')) counted = 0;
      if (interrupt_flag() && waited >= kGraceSeconds) throw Silence{Silence::Reason::interrupted};
      if (counted >= patience.seconds) throw Silence{Silence::Reason::late};
    }
  };
}

void ChildProcess::send(channel::Kind kind, std::string_view payload, Patience patience) const {
  channel::send(socket_, kind, payload, waiting(POLLOUT, patience));
}

channel::Message ChildProcess::receive(Patience patience) const {
  std::optional<channel::Message> message = channel::receive(socket_, waiting(POLLIN, patience));
  if (!message) throw Silence{Silence::Reason::ended};
  if (message->kind == channel::Kind::gives_up) throw Silence{Silence::Reason::misbehaved, message->payload};
  return std::move(*message);
}

ChildProcess::Ending ChildProcess::stop() {
  if (supervisor_ == 0) return {};
  shutdown(supervisor_socket_, SHUT_WR);
  kill(supervisor_, SIGCONT);
  const std::optional<channel::Message> report = channel::receive(supervisor_socket_);
  for (const int socket : {socket_, supervisor_socket_}) close(socket);
  int status = 0;
  while (waitpid(supervisor_, &status, 0) < 0 && errno == EINTR) continue;
  supervisor_ = 0;
  if (!report) return {describe_wait_status(status)};
  return {report->payload, report->kind == channel::Kind::ended_after_signal};
}

std::string what_happened(const Silence& silence, const ChildProcess::Ending& ending) {
  if (silence.reason == Silence::Reason::misbehaved) return silence.deed;
  if (!ending.how.empty()) return "ended with " + ending.how;
  // Other threads have kept the process alive.
  return silence.reason == Silence::Reason::ended ? channel::kEndedThread : "";
}

}  // namespace seqparity
