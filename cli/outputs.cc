#include "cli/outputs.h"

#include "core/error.h"
#include "core/text.h"
#include "formats/file_io.h"

namespace seqparity::cli {
namespace {

void choose_folder(Arguments& arguments) {
  const bool beside_report = !arguments.report.empty() && !arguments.report.starts_with("/dev/");
  const std::filesystem::path parent =
      beside_report ? std::filesystem::path(arguments.report).parent_path() : "";
  arguments.settings.output = arguments.output;
  if (arguments.output.empty()) arguments.settings.output = parent / "seqparity-failures";
}

std::string report_name(const Campaign& campaign) {
  return campaign.shards == 1 ? "report.json"
                              : text("report-", campaign.shard, "-of-", campaign.shards, ".json");
}

void refuse_extensions(const std::filesystem::path& path, const std::vector<std::string>& extensions,
                       std::string_view truth) {
  const std::string extension = lower_case(path.extension().string());
  if (contains(extensions, extension))
    throw Error(text(path.string(), ": the name ends in ", extension, ", but ", truth));
}

void require_output(const std::string& path, const Arguments& arguments) {
  std::vector<std::string> inputs = {arguments.waivers, arguments.weights};
  // A merged report holds all that its parts do, so it may replace one.
  if (arguments.command != "report merge")
    inputs.insert(inputs.end(), arguments.files.begin(), arguments.files.end());
  require_writable(path);
  for (const std::string& input : inputs) {
    std::error_code absent;
    if (std::filesystem::is_regular_file(input, absent) && std::filesystem::equivalent(path, input, absent))
      throw Error(text(path, ": this is also an input, which writing it would destroy"));
  }
}

}  // namespace

void settle_outputs(Arguments& arguments) {
  const std::string& command = arguments.command;
  if (command == "check" || command == "fuzz") choose_folder(arguments);
  if (command == "fuzz" && arguments.report.empty() && !arguments.output.empty())
    arguments.report = arguments.settings.output / report_name(arguments.campaign);

  if (command == "report merge") {
    arguments.report = arguments.output;
  } else if (command == "run") {
    refuse_extensions(arguments.output, {".npy", ".npz"}, "a result is written as safetensors or JSON");
    require_output(arguments.output, arguments);
  } else if (command.starts_with("report ")) {
    require_output(arguments.output, arguments);
  }
  if (arguments.report.empty()) return;
  refuse_extensions(arguments.report, {".html", ".md", ".xml"},
                    "this report is JSON; `seqparity report html`, `markdown` and `junit` convert it");
  require_output(arguments.report, arguments);
}

}  // namespace seqparity::cli
