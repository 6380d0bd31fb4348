#pragma once

#include <map>
#include <optional>

#include "cases/backend.h"
#include "cases/finding.h"
#include "harness/guard/guarded_buffer.h"

namespace seqparity {

/// Told the direction as a kernel is entered, and nothing as it returns.
using KernelWatch = std::function<void(std::optional<Direction>)>;

/// A kernel threw, so there is no result.
struct Refusal {
  Finding finding;
};

/// A call that does both passes counts as forward.
inline Direction direction_of(const Call& call) {
  return call.passes.forward ? Direction::forward : Direction::backward;
}

/// Calls a kernel, telling the watch. Throws Refusal.
void call_kernel(const Backend& backend, const Call& call, Direction direction, const KernelWatch& watch);

/// For a write on one of GuardedBuffer's sides of a tensor.
Finding overrun_finding(const std::string& name, const char* side, Direction direction);

/// Notes a write just outside a buffer and, unless `before` is null, any change to its contents.
void inspect_buffer(const std::string& name, const GuardedBuffer& buffer, const Tensor* before,
                    Direction direction, std::vector<Finding>& findings);

/// One case on one backend, with every tensor in guarded memory. Running it throws Refusal.
class GuardedRun final : public KernelRun {
 public:
  /// What results hold before the kernel writes them: a NaN of our own, or else `prefill`.
  GuardedRun(const Backend& backend, const Case& subject, const KernelWatch& watch,
             std::optional<double> prefill = {});

  /// What the calls so far did to memory that they should not have, or left undone.
  const std::vector<Finding>& findings() const { return findings_; }

 private:
  void* place(const TensorSpec& spec, const Shape& shape, const Tensor* contents, bool fresh) override;
  void invoke(Call& call) override;
  void inspect(const Call& call) override;
  void prepare(const TensorSpec& spec, const Tensor* contents, std::span<std::byte> bytes) const;
  void note_unwritten(const TensorSpec& spec, const Tensor& tensor, Direction direction);

  const KernelWatch& watch_;
  std::optional<double> prefill_;
  std::map<std::string, GuardedBuffer, std::less<>> buffers_;
  std::vector<Finding> findings_;
};

}  // namespace seqparity
