#include "golden/generate.h"

#include <cmath>

#include "core/error.h"
#include "formats/files.h"
#include "golden/catalog.h"
#include "golden/manifest.h"
#include "oracle/judge.h"
#include "oracle/truth.h"

namespace seqparity::golden {
namespace {

/// The balls are computed with the machine's BLAS and libm, whose last bits vary. Rounded up to four
/// significant bits, they are the same everywhere.
double rounded_up(double bound) {
  if (bound == 0) return 0;
  int exponent = 0;
  const double fraction = std::frexp(std::max(bound, 0x1p-100), &exponent);
  return std::ldexp(std::ceil(16 * fraction), exponent - 4);
}

/// A correct kernel lies in the ball, whose midpoint is a little off the rounded truth.
std::optional<Tensor> bound_around(const Tensor& expected, const oracle::Balls& balls,
                                   const Contract& contract) {
  Tensor bound(expected.dtype(), expected.shape());
  for (Index i = 0; i < expected.size(); ++i) {
    const oracle::Ball& ball = balls.cells()[i];
    // In float64, the judge's own rounding is as large as the kernel's.
    const double offset = contract.storage == DType::float64
                              ? ball.rad
                              : std::min(ball.rad, ball.rad / 16 + contract.elem * std::abs(expected.get(i)));
    if (!(std::abs(expected.get(i) - ball.mid) <= offset)) return std::nullopt;
    bound.set(i, rounded_up(ball.rad + offset));
  }
  return bound;
}

Manifest old_manifest(const std::filesystem::path& folder) {
  try {
    return read_manifest(folder);
  } catch (const Error&) {
    return {};
  }
}

std::optional<Golden> make(const Case& subject) {
  constexpr double kGradientError = 1e-25;
  const std::optional<Result> expected = confirmed_truth(subject);
  if (!expected || (subject.wants_backward() && truth_gradient_error(subject) > kGradientError))
    return std::nullopt;
  const Contract contract = contract_for(subject);
  const oracle::Bounds bounds = oracle::bounds_for(subject, subject.wanted_names(), {}, contract);
  if (compare(subject, *expected, bounds, contract).worst() != Verdict::pass) return std::nullopt;

  Golden golden{subject, *expected};
  for (const auto& [name, derived] : bounds.tensors) {
    std::optional<Tensor> bound = bound_around(expected->at(name), derived.balls, contract);
    if (!bound) return std::nullopt;
    golden.bounds[name] = std::move(*bound);
  }
  return golden;
}

}  // namespace

Index generate(const std::filesystem::path& folder) {
  std::map<std::string, std::string> contents;
  for (const auto& [name, subject] : catalog()) {
    const std::optional<Golden> golden = make(subject);
    if (!golden) throw Unconfirmed{name};
    contents[name] = encode_golden(*golden);
  }
  write_folder(folder, contents);
  return std::ssize(contents);
}

void write_folder(const std::filesystem::path& folder, const std::map<std::string, std::string>& contents) {
  std::vector<FileToWrite> files;
  Manifest manifest;
  for (const auto& [name, bytes] : contents) {
    files.push_back({folder / name, bytes});
    manifest[name] = sha256(bytes);
  }
  files.push_back({folder / kManifestName, encode_manifest(manifest)});

  std::vector<std::filesystem::path> obsolete;
  for (const auto& [name, hash] : old_manifest(folder)) {
    std::error_code ignored;
    const bool stale = !manifest.contains(name) && name.ends_with(".safetensors") &&
                       std::filesystem::is_regular_file(folder / name, ignored);
    if (stale && sha256(read_file(folder / name)) == hash) obsolete.push_back(folder / name);
  }
  remove_abandoned_files(folder);
  remove_abandoned_files(folder / kExtraFolder);
  write_files(files, obsolete);
}

}  // namespace seqparity::golden
