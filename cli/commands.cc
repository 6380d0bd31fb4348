#include "cli/commands.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <iostream>

#include "cli/outputs.h"
#include "cli/weights.h"
#include "core/naming.h"
#include "formats/conventions.h"
#include "golden/generate.h"
#include "harness/adapters/backends.h"
#include "harness/adapters/plugin.h"
#include "harness/commands/gate.h"
#include "harness/commands/single_case.h"
#include "harness/worker/interrupts.h"
#include "oracle/truth.h"
#include "reports/escape.h"
#include "reports/merge.h"
#include "reports/summary.h"
#include "reports/writers.h"
#include "selftest/selftest.h"

namespace seqparity::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kFails = 1;
constexpr int kUndecided = 3;

const std::atomic<bool>& interrupted = interrupt_flag();

fs::path this_program() { return fs::read_symlink("/proc/self/exe"); }

/// The first Ctrl-C ends the run with a report of what was found; a second one ends it at once.
void catch_interrupts(Settings& settings) {
  install_interrupt_handler();
  settings.interrupt = &interrupted;
}

void show_progress(Settings& settings) {
  if (isatty(STDERR_FILENO) == 0) return;
  using Clock = std::chrono::steady_clock;
  settings.progress = [last = Clock::time_point()](const std::string& backend, Index done,
                                                   Index total) mutable {
    if (Clock::now() - last < std::chrono::milliseconds(100)) return;
    last = Clock::now();
    std::cerr << text("\r\x1b[K", printable(backend), ": ", done, total > 0 ? text(" of ", total) : "",
                      total == Settings::kPercent ? "%" : " cases");
  };
}

/// The text of a report or of waivers.
std::string read_json(const std::string& file, const Settings& settings) {
  std::string json = read_file(file, kLargestReportFile);
  naming(file, [&] { require_memory(parsing_memory(json), settings.memory_limit()); });
  return json;
}

Report start(const Arguments& arguments, const std::string& options = "",
             std::optional<std::uint64_t> seed = {}) {
  Report report = start_report(arguments.command + options, seed);
  report.strict = arguments.strict;
  if (!arguments.waivers.empty())
    report.waivers = parse_waivers(read_json(arguments.waivers, arguments.settings), arguments.waivers);
  return report;
}

int finish(const Arguments& arguments, Report report) {
  if (interrupted) report.undecided.emplace_back("interrupted");
  if (arguments.settings.progress) std::cerr << "\r\x1b[K";
  // A reader that stops early, such as `head`, must not cost the report or the exit status.
  std::signal(SIGPIPE, SIG_IGN);
  (arguments.report == "/dev/stdout" ? std::cerr : std::cout) << to_terminal(report) << std::flush;
  if (!arguments.report.empty()) write_file(arguments.report, to_json(report));
  return decide(report).exit_code();
}

std::vector<Candidate> candidates(const Arguments& arguments) {
  std::vector<Candidate> found;
  for (const std::string& name : arguments.backends.empty() ? built_in_backends() : arguments.backends) {
    Backend backend = is_plugin_path(name) ? describe_plugin(name, this_program(), arguments.settings.timeout)
                                           : find_backend(name);
    const auto same = [&](const Candidate& other) { return other.backend.name == backend.name; };
    if (std::none_of(found.begin(), found.end(), same)) found.push_back({std::move(backend), this_program()});
  }
  return found;
}

std::string gate_options(const Settings& settings) {
  return text(settings.quick ? " --quick" : "", settings.large ? " --large" : "");
}

int check_command(Arguments& arguments) {
  Settings& settings = arguments.settings;
  Report report = start(arguments, gate_options(settings), settings.seed);
  catch_interrupts(settings);
  const std::vector<Candidate> all = candidates(arguments);
  for_each_part(arguments, report, [&](const Settings& own) {
    for (const Candidate& candidate : all) check(candidate, own, report, !arguments.backends.empty());
  });
  return finish(arguments, std::move(report));
}

int fuzz_command(Arguments& arguments) {
  constexpr double kDefaultSeconds = 60;
  Campaign& campaign = arguments.campaign;
  if (campaign.cases == 0 && campaign.seconds == 0) campaign.seconds = kDefaultSeconds;
  Report report = start(arguments, "", arguments.settings.seed);
  report.shards = {campaign.shards, {campaign.shard}};
  catch_interrupts(arguments.settings);
  const std::vector<Candidate> all = candidates(arguments);
  // The backends share the time.
  const auto available =
      std::count_if(all.begin(), all.end(), [](const Candidate& c) { return c.backend.unavailable.empty(); });
  campaign.backends = std::max<Index>(available, 1) * std::ssize(parts_of(arguments));
  for_each_part(arguments, report, [&](const Settings& own) {
    for (const Candidate& candidate : all) {
      fuzz_backend(candidate, own, campaign, report);
      report.backend(candidate.backend.name).named = !arguments.backends.empty();
    }
  });
  return finish(arguments, std::move(report));
}

int selftest_command(Arguments& arguments) {
  Report report = start(arguments, gate_options(arguments.settings), arguments.settings.seed);
  catch_interrupts(arguments.settings);
  run_selftest(this_program(), arguments.settings, arguments.kernels, report);
  return finish(arguments, std::move(report));
}

Case case_of(const Arguments& arguments) {
  const std::string& file = arguments.files.at(0);
  Case subject = read_case(file, arguments.settings.memory_limit());
  if (!arguments.contract.empty()) subject.contract = parse_contract(arguments.contract).name;
  if (!arguments.wanted.empty()) {
    subject.wanted = split(arguments.wanted, ',');
    naming("--wanted", [&] {
      import_wanted(subject);
      validate(subject);
    });
  }
  naming(file, [&] {
    contract_for(subject);
    check_experiment_name(subject.property);
  });
  return subject;
}

int run_case_command(Arguments& arguments) {
  const std::string& file = arguments.files.at(0);
  const Case subject = case_of(arguments);
  std::optional<Result> result;
  if (lower_case(arguments.backends.at(0)) == "oracle") {
    naming(file, [&] { arguments.settings.require_memory(truth_memory(subject)); });
    result = confirmed_truth(subject);
    if (!result) {
      std::cerr << "Undecided: 50 and 100 digits disagree, so this case amplifies rounding too much. Nothing "
                   "was written.\n";
      return kUndecided;
    }
  } else {
    Report report = start(arguments);
    const Candidate candidate = candidates(arguments).at(0);
    result = naming(file, [&] { return run_case(candidate, subject, arguments.settings, report); });
    if (!result) return std::max(finish(arguments, std::move(report)), kFails);
  }
  write_result(arguments.output, subject.data_format.native() ? *result : library_result(subject, *result));
  return 0;
}

int judge_command(Arguments& arguments) {
  Report report = start(arguments, arguments.forward_only ? " --forward-only" : "");
  const Case subject = case_of(arguments);
  const fs::path file = fs::path(arguments.files.at(1)).lexically_normal();
  const std::string source = (file.has_filename() ? file : file.parent_path()).filename().string();
  std::vector<Result> readings =
      read_results(arguments.files.at(1), subject, arguments.settings.memory_limit());
  naming(arguments.files.at(0), [&] {
    judge_result(subject, std::move(readings), arguments.forward_only, source, arguments.settings, report);
  });
  return finish(arguments, std::move(report));
}

int replay_command(Arguments& arguments) {
  Report report = start(arguments);
  const Case subject = case_of(arguments);
  catch_interrupts(arguments.settings);
  const Candidate candidate = candidates(arguments).at(0);
  naming(arguments.files.at(0), [&] { replay(candidate, subject, arguments.settings, report); });
  return finish(arguments, std::move(report));
}

int golden_generate_command(Arguments& arguments) {
  try {
    const Index count = golden::generate(arguments.files.at(0));
    std::cout << text("Wrote ", count, " golden files and their manifest to ", arguments.files.at(0), "\n");
    return 0;
  } catch (const golden::Unconfirmed& unconfirmed) {
    std::cerr << text("Undecided: the truth of ", unconfirmed.name,
                      " could not be confirmed. Nothing was written.\n");
    return kUndecided;
  }
}

int golden_verify_command(Arguments& arguments) {
  Report report = start(arguments);
  catch_interrupts(arguments.settings);
  const std::vector<Candidate> all = candidates(arguments);
  const fs::path installed = this_program().parent_path().parent_path() / "share/seqparity/golden";
  const golden::Folder folder = golden::read_folder(
      arguments.files.empty() ? installed : fs::path(arguments.files[0]), arguments.settings.memory_limit());
  report.failures = folder.problems;
  report.notes.push_back(counted(std::ssize(folder.files), "golden file") + " intact");
  for (const Candidate& candidate : all) {
    check_goldens(candidate, folder.files, arguments.settings, report);
    report.backend(candidate.backend.name).named = !arguments.backends.empty();
  }
  require_layers(report, arguments.settings);
  return finish(arguments, std::move(report));
}

/// Converting a report succeeds whatever the report says; merging gives the verdict of the whole.
int report_command(Arguments& arguments) {
  std::vector<NamedReport> parts;
  parts.reserve(arguments.files.size());
  for (const std::string& file : arguments.files)
    parts.push_back({file, parse_report(read_json(file, arguments.settings), file)});
  if (arguments.command == "report merge") return finish(arguments, merge(parts));
  const Report report = parts.size() == 1 ? parts[0].report : merge(parts);
  const auto write = arguments.command == "report html"    ? to_html
                     : arguments.command == "report junit" ? to_junit
                                                           : to_markdown;
  write_file(arguments.output, write(report));
  return 0;
}

int list_command(Arguments& /*arguments*/) {
  std::cout << listing();
  return 0;
}

}  // namespace

int run_command(Arguments arguments) {
  static const std::map<std::string, int (*)(Arguments&)> commands = {
      {"check", check_command},
      {"fuzz", fuzz_command},
      {"selftest", selftest_command},
      {"run", run_case_command},
      {"judge", judge_command},
      {"replay", replay_command},
      {"golden generate", golden_generate_command},
      {"golden verify", golden_verify_command},
      {"list", list_command},
  };
  settle_outputs(arguments);
  if (arguments.command.starts_with("report ")) return report_command(arguments);
  show_progress(arguments.settings);
  return commands.at(arguments.command)(arguments);
}

}  // namespace seqparity::cli
