#include <iostream>
#include <new>

#include "cli/commands.h"
#include "harness/adapters/plugin.h"
#include "harness/worker/case_runner.h"
#include "reports/escape.h"

int main(int argc, char** argv) {
  using namespace seqparity;
  constexpr int kBadInput = 2;
  try {
    const std::string_view mode = argc == 3 ? argv[1] : "";
    if (mode == "describe-plugin") return serve_description(argv[2]);
    if (mode == "worker") return serve_as_worker(argv[2]);
    std::optional<cli::Arguments> arguments = cli::parse_arguments(argc, argv);
    return arguments ? cli::run_command(std::move(*arguments)) : 0;
  } catch (const std::bad_alloc&) {
    std::cerr << "seqparity: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "seqparity: " << printable(error.what()) << '\n';
  }
  return kBadInput;
}
