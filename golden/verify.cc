#include "golden/verify.h"

#include <algorithm>
#include <set>

#include "core/naming.h"
#include "golden/manifest.h"
#include "oracle/judge.h"

namespace seqparity::golden {
namespace {

namespace fs = std::filesystem;

std::set<std::string> names_in(const fs::path& folder) {
  std::error_code error;
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
    names.insert(entry.path().filename().string());
  if (error) throw Error(text(folder.string(), ": cannot read the folder: ", error.message()));
  return names;
}

/// Why a listed file is not intact; empty if it is, and then it is added.
std::string add_file(Folder& found, const fs::path& path, const std::string& hash, Index memory_limit) {
  Golden golden;
  try {
    const std::string bytes = read_file(path);
    if (sha256(bytes) != hash) return "changed: its hash is not the manifest's";
    golden = decode_golden(bytes, path.filename().string());
  } catch (const Error& error) {
    return text("unreadable: ", error.what());
  }
  // A manifest can be rewritten along with a file.
  const Judgement judgement = naming(path.string(), [&] {
    require_memory(static_cast<Index>(std::min(judging_memory(golden.subject), 0x1p62)), memory_limit);
    return judge(golden.subject, golden.expected, contract_for(golden.subject));
  });
  if (const TensorJudgement* wrong = judgement.first_failure())
    return text("changed: expected.", wrong->name, " is not the layer's result");
  found.files.push_back({path, std::move(golden)});
  return "";
}

}  // namespace

Folder read_folder(const fs::path& folder, Index memory_limit) {
  std::set<std::string> names = names_in(folder);
  const std::string manifest_name(kManifestName);
  if (!names.contains(manifest_name)) {
    // In the source tree, the files lie beside the code that makes them.
    if (fs::exists(folder / "cases" / manifest_name)) return read_folder(folder / "cases", memory_limit);
    const auto is_golden = [](const std::string& name) { return name.ends_with(".safetensors"); };
    if (std::none_of(names.begin(), names.end(), is_golden))
      throw Error(text(folder.string(), ": there are no golden files and no ", manifest_name));
    return {.problems = {text((folder / manifest_name).string(), ": missing")}};
  }
  names.erase(manifest_name);
  if (fs::is_directory(folder / kExtraFolder)) {
    names.erase(fs::path(kExtraFolder).parent_path().string());
    for (const std::string& name : names_in(folder / kExtraFolder)) names.insert(text(kExtraFolder, name));
  }

  Folder found;
  for (const auto& [name, hash] : read_manifest(folder)) {
    const std::string problem =
        names.erase(name) == 0 ? "missing" : add_file(found, folder / name, hash, memory_limit);
    if (!problem.empty()) found.problems.push_back(text((folder / name).string(), ": ", problem));
  }
  // Hidden files are what a killed writer or a file manager leaves.
  std::erase_if(names,
                [](const std::string& name) { return fs::path(name).filename().string().starts_with('.'); });
  for (const std::string& name : names)
    found.problems.push_back(text((folder / name).string(), ": extra: the manifest does not list it"));
  return found;
}

Judgement compare(const Golden& golden, const Result& result, const Contract& contract) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : result) names.push_back(name);
  oracle::Bounds bounds = oracle::bounds_for(golden.subject, names, {}, contract);
  if (contract.name == name_of(golden.subject.dtype)) {
    for (auto& [name, bound] : bounds.tensors) {
      const Tensor* expected = find(golden.expected, name);
      for (Index i = 0; expected != nullptr && i < expected->size(); ++i)
        bound.balls.cells()[i] = {expected->get(i), golden.bounds.at(name).get(i)};
    }
  }
  return seqparity::compare(golden.subject, result, bounds, contract);
}

}  // namespace seqparity::golden
