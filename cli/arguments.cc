#include "cli/arguments.h"

#include <sched.h>

#include <CLI/CLI.hpp>

#include "cli/values.h"
#include "cli/weights.h"

namespace seqparity::cli {
namespace {

constexpr const char* kFooter =
    "Exit status: 0 conforms, 1 does not conform, 2 bad usage or input, 3 undecided.";

int default_jobs() {
  constexpr int kMost = 16;
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::clamp(CPU_COUNT(&cores), 1, kMost) : 1;
}

/// An unset shell variable leaves an empty value or none, and then the next option would be taken for it.
void refuse_missing_values(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    if (option->get_expected_min() == 0) continue;
    option->check([](const std::string& typed) {
      return typed.empty() || typed.starts_with("--") ? "expected a value, but got " + in_quotes(typed) : "";
    });
  }
  for (CLI::App* command : app.get_subcommands({})) refuse_missing_values(*command);
}

class Parser {
 public:
  Parser() {
    arguments_.settings.jobs = default_jobs();
    app_.footer(kFooter);
    app_.set_version_flag("--version", "seqparity " SEQPARITY_VERSION);
    add_gate_commands();
    add_case_commands();
    add_file_commands();
    refuse_missing_values(app_);
  }

  std::optional<Arguments> parse(int argc, const char* const* argv) && {
    check_command_names(argc, argv);
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return std::nullopt;
    } catch (const CLI::ExtrasError&) {
      throw Error(unexpected_argument());
    } catch (const CLI::ParseError& error) {
      throw Error(text(error.what(), "; see seqparity ", command_path(), " --help"));
    }
    arguments_.command = command_path();
    for (const std::string& file : {first_, second_}) {
      if (!file.empty()) arguments_.files.push_back(file);
    }
    return std::move(arguments_);
  }

 private:
  const CLI::App* innermost() const {
    const CLI::App* app = &app_;
    while (!app->get_subcommands().empty()) app = app->get_subcommands().front();
    return app;
  }

  std::string command_path() const {
    const CLI::App* app = innermost();
    if (app == &app_) return "";
    return app->get_parent() == &app_ ? app->get_name()
                                      : app->get_parent()->get_name() + " " + app->get_name();
  }

  void check_command_names(int argc, const char* const* argv) {
    CLI::App* app = &app_;
    for (int i = 1; !app->get_subcommands({}).empty(); ++i) {
      std::vector<std::string> known;
      for (const CLI::App* command : app->get_subcommands({})) known.push_back(command->get_name());
      if (i >= argc) throw Error(text("a command is needed: ", join(known), "; see seqparity --help"));
      const std::string word = argv[i];
      if (word == "-h" || word == "--help" || (word == "--version" && app == &app_)) return;
      if (word.starts_with('-'))
        throw Error(text("a command is needed before ", in_quotes(word), ": ", join(known)));
      if (word == "model" && app == &app_) throw Error(needs_python("checking a model"));
      if (!contains(known, word)) throw Error(unknown_name("command", word, known));
      app = app->get_subcommand(word);
    }
  }

  std::string unexpected_argument() const {
    const std::vector<std::string> extras = app_.remaining(true);
    if (extras.empty() || !extras.front().starts_with('-'))
      return text("unexpected argument ", in_quotes(join(extras, " ")));
    std::vector<std::string> known;
    for (const CLI::Option* option : innermost()->get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    return unknown_name("option", extras.front(), known);
  }

  template <class Number>
  static CLI::Option* add_number(CLI::App* app, const std::string& flag, Number& value, Number least,
                                 Number most, const std::string& help) {
    const auto set = [=, &value](const std::string& typed) { value = number_in(flag, typed, least, most); };
    return app->add_option_function<std::string>(flag, set, help)
        ->type_name(std::integral<Number> ? "N" : "SECONDS");
  }

  static CLI::Option* add_list(CLI::App* app, const std::string& flag, std::vector<std::string>& values,
                               const std::string& help) {
    return app->add_option(flag, values, help)->allow_extra_args(false)->type_name("NAME");
  }

  void add_memory(CLI::App* app) {
    const auto set = [this](const std::string& typed) { arguments_.settings.max_memory = byte_count(typed); };
    app->add_option_function<std::string>("--max-memory", set,
                                          "Refuse work that needs more, such as 2G (default: half the RAM)")
        ->type_name("SIZE");
  }

  void add_running(CLI::App* app) {
    add_number(app, "--threads", arguments_.settings.threads, 1, 1024,
               "Threads for each kernel call (default: the case's own)");
    add_number(app, "--timeout", arguments_.settings.timeout, 0.01, 1e6,
               "Seconds after which a kernel call counts as a hang");
    add_memory(app);
  }

  void add_backends(CLI::App* app) {
    add_list(app, "--backend", arguments_.backends,
             "A built-in backend or a plug-in's path; may be repeated (default: every built-in one)");
  }

  void add_report(CLI::App* app) {
    app->add_option("--report", arguments_.report, "Write the JSON report here")->type_name("FILE.json");
  }

  void add_reporting(CLI::App* app) {
    add_report(app);
    app->add_option("--waivers", arguments_.waivers, "Known failures that do not fail the run")
        ->type_name("FILE.json");
    app->add_flag("--strict", arguments_.strict, "Count warnings as failures");
  }

  void add_layers(CLI::App* app) {
    const auto set = [this](const std::vector<std::string>& names) {
      for (const std::string& name : names) arguments_.settings.layers.push_back(&layer_named(name));
    };
    app->add_option_function<std::vector<std::string>>("--layer", set, "Only this layer; may be repeated")
        ->allow_extra_args(false)
        ->type_name("NAME");
  }

  void add_drawing(CLI::App* app) {
    add_number(app, "--seed", arguments_.settings.seed, std::uint64_t{0}, ~std::uint64_t{0},
               "The same seed gives the same cases (default: 1)");
    add_number(app, "--jobs", arguments_.settings.jobs, 1, 256,
               "Worker processes at once (default: one a core)");
    add_running(app);
  }

  CLI::App* add_searching(const std::string& name, const std::string& help) {
    CLI::App* app = app_.add_subcommand(name, help);
    add_backends(app);
    add_layers(app);
    add_drawing(app);
    app->add_option("--weights", arguments_.weights,
                    "Use the weights and attributes of a case, or of each in a folder. With the Python "
                    "package, also those of a model's file")
        ->type_name("FILE");
    add_reporting(app);
    app->add_option("--output", arguments_.output,
                    "Save failing cases here (default: beside the report, or in seqparity-failures)")
        ->type_name("DIR");
    return app;
  }

  void add_gate_commands() {
    CLI::App* check = add_searching("check", "Run the conformance gate");
    CLI::App* fuzz = add_searching("fuzz", "Draw random cases, and shrink those that fail");
    Campaign& campaign = arguments_.campaign;
    CLI::Option* seconds =
        add_number(fuzz, "--seconds", campaign.seconds, 0.001, 1e9, "Run this long (default: 60)");
    add_number(fuzz, "--cases", campaign.cases, Index{1}, Index{1} << 50,
               "Run this many cases, over all shards")
        ->excludes(seconds);
    const auto set_shard = [&campaign](const std::string& typed) {
      const std::size_t slash = typed.find('/');
      if (slash == std::string::npos)
        throw Error(text("--shard needs I/N, such as 1/4, but got ", in_quotes(typed)));
      campaign.shards = number_in("the N of --shard I/N", typed.substr(slash + 1), Index{1}, Index{1} << 20);
      campaign.shard = number_in("the I of --shard I/N", typed.substr(0, slash), Index{1}, campaign.shards);
    };
    fuzz->add_option_function<std::string>("--shard", set_shard, "Run part I of N, from 1")->type_name("I/N");

    CLI::App* selftest =
        app_.add_subcommand("selftest", "Run the gate on its own faulty and correct kernels");
    // These kernels are quick, and one of them hangs on purpose.
    selftest->preparse_callback([this](std::size_t) { arguments_.settings.timeout = 8; });
    add_list(selftest, "--kernel", arguments_.kernels,
             "Only this kernel, or all faulty or all correct ones; may be repeated");
    add_drawing(selftest);
    add_report(selftest);
    for (CLI::App* app : {check, selftest}) {
      app->add_flag("--quick", arguments_.settings.quick, "Keep every class of case, with fewer repeats");
      app->add_flag("--large", arguments_.settings.large,
                    "Add cases of more than 2^31 elements, which need 9 GB");
    }
  }

  void add_case_commands() {
    CLI::App* run =
        app_.add_subcommand("run", "Compute a case: forward, and backward if it has upstream gradients");
    CLI::App* judge = app_.add_subcommand("judge", "Judge a result that was computed elsewhere");
    CLI::App* replay = app_.add_subcommand("replay", "Run and judge a saved case");
    for (CLI::App* app : {run, judge, replay})
      app->add_option("CASE", first_, "A safetensors or JSON file")->required()->type_name("");
    add_list(run, "--backend", arguments_.backends, "A backend, or oracle for the 50-digit truth")
        ->required()
        ->expected(1);
    run->add_option("--output", arguments_.output, "The result: JSON if it ends in .json, else safetensors")
        ->required()
        ->type_name("RESULT");
    add_running(run);

    judge->add_option("RESULT", second_, "A safetensors or JSON file, or a folder of NAME.npy")
        ->required()
        ->type_name("");
    judge->add_flag("--forward-only", arguments_.forward_only, "Do not ask for gradients");
    judge
        ->add_option("--wanted", arguments_.wanted,
                     "The tensors that the result must have, in place of the case's list")
        ->type_name("NAME,...");
    add_memory(judge);
    add_list(replay, "--backend", arguments_.backends, "The backend to run")->required()->expected(1);
    add_running(replay);
    for (CLI::App* app : {judge, replay}) {
      app->add_option("--contract", arguments_.contract,
                      "What the kernel promises, such as tf32 or float32:act=3e-6")
          ->type_name("NAME");
      add_reporting(app);
    }
  }

  void add_file_commands() {
    CLI::App* golden = app_.add_subcommand("golden", "Make or check golden files")->require_subcommand(1);
    golden->add_subcommand("generate", "Write the golden files from the 50-digit truth")
        ->add_option("DIR", first_)
        ->required()
        ->type_name("");
    CLI::App* verify = golden->add_subcommand("verify", "Check golden files, and run backends against them");
    verify->add_option("DIR", first_, "Default: the installed files")->type_name("");
    add_backends(verify);
    add_layers(verify);
    add_running(verify);
    add_reporting(verify);

    CLI::App* report =
        app_.add_subcommand("report", "Join JSON reports, or write them for people")->require_subcommand(1);
    for (const auto& [name, help] :
         {std::pair("merge", "As one JSON report"), std::pair("html", "As one self-contained page"),
          std::pair("junit", "As JUnit XML"), std::pair("markdown", "As Markdown for a CI summary")}) {
      CLI::App* form = report->add_subcommand(name, help);
      form->add_option("FILE.json", arguments_.files, "Reports to join")->required()->type_name("");
      form->add_option("--output", arguments_.output, "The file to write")->required()->type_name("FILE");
      add_memory(form);
    }
    app_.add_subcommand("model", "Check the recurrent layers of an ONNX model (with the Python package)");
    app_.add_subcommand("list", "Show the layers, tensors, backends, contracts and properties");
    app_.require_subcommand(1);
  }

  CLI::App app_{"A conformance gate for GRU, LSTM and other sequence layers on ragged batches.", "seqparity"};
  Arguments arguments_;
  std::string first_, second_;
};

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  return Parser().parse(argc, argv);
}

}  // namespace seqparity::cli
