#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/commands/campaign.h"
#include "harness/commands/settings.h"

namespace seqparity::cli {

/// The command line, parsed.
struct Arguments {
  std::string command;  ///< Such as "check" or "golden verify".
  std::vector<std::string> backends;
  std::vector<std::string> files;  ///< The positional arguments.
  std::vector<std::string> kernels;
  std::string output;
  std::string report;
  std::string waivers;
  std::string contract;
  std::string weights;
  std::string wanted;
  bool strict = false;
  bool forward_only = false;
  Settings settings;
  Campaign campaign;
};

/// Nothing if it has printed the help or the version. Throws Error on bad usage.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

}  // namespace seqparity::cli
