#include "harness/worker/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "core/error.h"
#include "core/text.h"
#include "harness/worker/interrupts.h"

namespace seqparity {
namespace {

pid_t supervisor_process = 0;
pid_t supervised_process = 0;
/// A copy of the worker's socket, for last words if a plug-in closes that.
int spare_socket = -1;

bool is_in_group(pid_t process, pid_t group) { return process > 0 && getpgid(process) == group; }

/// Whether the child has ended. It is left unreaped, so that its number stays its own; orphans are reaped.
bool has_ended(pid_t child) {
  while (true) {
    siginfo_t ended{};
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == child) return true;
    if (ended.si_pid == 0) return false;
    waitpid(ended.si_pid, nullptr, 0);
  }
}

/// Those that left the child's group, as a daemon does. Each becomes ours when its parent has gone.
void kill_orphans() {
  for (bool more = true; more && waitpid(-1, nullptr, WNOHANG) >= 0;) {
    more = false;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
      const auto process = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
      const pid_t found = process > 0 ? waitpid(process, nullptr, WNOHANG) : -1;
      if (found == 0 && kill(process, SIGKILL) != 0) continue;
      if (found == 0) waitpid(process, nullptr, 0);
      more = more || found >= 0;
    }
  }
}

/// Waits until the child ends or the gate hangs up, and then clears up and reports.
[[noreturn]] void supervise(pid_t child, int signals) {
  std::array<pollfd, 2> waiting = {{{channel::kSupervisorSocket, POLLIN, 0}, {signals, POLLIN, 0}}};
  bool ended = false;
  bool signalled = false;
  while (!ended && waiting[0].revents == 0) {
    poll(waiting.data(), waiting.size(), -1);
    for (signalfd_siginfo info{}; read(signals, &info, sizeof info) > 0;) {
      if (info.ssi_signo == SIGCHLD) continue;
      if (info.ssi_code != SI_QUEUE && is_in_group(static_cast<pid_t>(info.ssi_pid), child)) {
        kill(child, SIGKILL);
      } else {
        signalled = true;
      }
    }
    ended = has_ended(child);
  }
  // Killing a process that is already dying does not change its status.
  kill(child, SIGKILL);
  kill(-child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  kill_orphans();
  const bool killed_here = !ended && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  channel::send(channel::kSupervisorSocket,
                signalled ? channel::Kind::ended_after_signal : channel::Kind::ended,
                killed_here ? "" : describe_wait_status(status));
  _exit(0);
}

/// A signal from the plug-in itself has its usual effect. Any other is for the gate, but may cut a system
/// call short, so the supervisor must know of it.
void on_interrupt_signal(int signal_number, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  if (is_in_group(info->si_pid, getpgrp())) {
    signal(signal_number, SIG_DFL);
    raise(signal_number);
  } else {
    sigqueue(supervisor_process, signal_number, {});
  }
  errno = saved_errno;
}

void prepare_supervised() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != supervisor_process) _exit(EXIT_FAILURE);
  supervised_process = getpid();

  const int nothing = open("/dev/null", O_RDONLY);
  dup2(nothing, channel::kSupervisorSocket);
  close(nothing);
  constexpr int kOutOfTheWay = 200;
  fcntl(channel::kWorkerSocket, F_SETFD, FD_CLOEXEC);
  spare_socket = fcntl(channel::kWorkerSocket, F_DUPFD_CLOEXEC, kOutOfTheWay);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);

  // To a terminal this group is a background job, which it may stop for printing.
  for (const int signal_number : {SIGTTIN, SIGTTOU}) signal(signal_number, SIG_IGN);
  struct sigaction action{};
  action.sa_sigaction = on_interrupt_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int signal_number : kInterruptSignals) sigaction(signal_number, &action, nullptr);
  const sigset_t blocked = supervised_signals();
  pthread_sigmask(SIG_UNBLOCK, &blocked, nullptr);
}

}  // namespace

sigset_t supervised_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  for (const int signal_number : kInterruptSignals) sigaddset(&signals, signal_number);
  return signals;
}

std::string describe_wait_status(int status) {
  return WIFSIGNALED(status) ? text("signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")")
                             : text("exit status ", WEXITSTATUS(status));
}

void start_supervised() {
  // If it came ignored, there would be no status to wait for.
  signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const sigset_t blocked = supervised_signals();
  const int signals = signalfd(-1, &blocked, SFD_NONBLOCK);
  supervisor_process = getpid();
  const pid_t child = signals < 0 ? -1 : fork();
  if (child < 0) throw Error(text("cannot start a worker: ", std::strerror(errno)));
  // In both processes, since either may run first.
  setpgid(child, child);
  if (child > 0) supervise(child, signals);
  close(signals);
  prepare_supervised();
  // getpid() may count in another namespace than /proc does.
  std::error_code error;
  tell_gate(channel::Kind::started, std::filesystem::read_symlink("/proc/self", error).string());
}

bool is_supervised() { return getpid() == supervised_process; }

void tell_gate(channel::Kind kind, std::string_view payload) {
  if (!is_supervised()) _exit(0);
  if (!channel::send(channel::kWorkerSocket, kind, payload)) give_up(channel::kClosedSocket);
}

void give_up(std::string_view deed) {
  if (!is_supervised()) _exit(0);
  channel::send(spare_socket, channel::Kind::gives_up, deed);
  _exit(EXIT_FAILURE);
}

}  // namespace seqparity
