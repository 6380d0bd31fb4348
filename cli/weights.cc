#include "cli/weights.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "formats/files.h"
#include "harness/commands/rows.h"

namespace seqparity::cli {
namespace {

namespace fs = std::filesystem;

Case read_weights(const fs::path& path, const Settings& settings) {
  try {
    return read_case(path, settings.memory_limit());
  } catch (const Error& error) {
    const std::string extension = lower_case(path.extension().string());
    const std::string hint = needs_python("reading a model's weights");
    if (!fs::exists(path) || extension == ".json") throw;
    throw Error(extension == ".safetensors" ? text(error.what(), ". If it is not a case: ", hint)
                                            : text(path.string(), ": this is not a case, and ", hint));
  }
}

}  // namespace

std::string needs_python(std::string_view what) {
  return text(
      what, " needs the seqparity command of the Python package: in a checkout, run pip install '.[model]'");
}

std::vector<fs::path> parts_of(const Arguments& arguments) {
  std::error_code unreadable;  // Reading it as a file will say why.
  if (!fs::is_directory(arguments.weights, unreadable)) return {arguments.weights};
  std::vector<fs::path> files(fs::directory_iterator(arguments.weights), {});
  if (files.empty()) throw Error(text(arguments.weights, ": the folder holds no case"));
  std::sort(files.begin(), files.end());
  return files;
}

void for_each_part(const Arguments& arguments, Report& report,
                   const std::function<void(const Settings&)>& work) {
  const std::vector<fs::path> parts = parts_of(arguments);
  for (const fs::path& part : parts) {
    Settings settings = arguments.settings;
    if (!part.empty()) settings.fix_weights(read_weights(part, settings));
    const std::size_t first = report.backends.size();
    work(settings);
    require_layers(report, settings);
    for (std::size_t i = first; part != arguments.weights && i < report.backends.size(); ++i)
      report.backends[i].name += " " + part.stem().string();
  }
  if (parts.size() > 1)
    report.notes.emplace_back("Each part was checked alone. The wiring between them was not checked.");
}

}  // namespace seqparity::cli
