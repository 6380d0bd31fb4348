#include "cases/network_pass.h"

#include "core/saved_access.h"

namespace seqparity {
namespace {

/// An element of a 16-bit type.
template <DType kType>
struct SixteenBits {
  std::uint16_t bits = 0;

  SixteenBits operator+(const SixteenBits& other) const {
    SixteenBits sum;
    store(kType, &sum.bits, 0, load(kType, &bits, 0) + load(kType, &other.bits, 0));
    return sum;
  }
};

template <class T>
void run_network_in(const Call& call, bool backward, const PartKernel& kernel) {
  if (backward) return SavedAccess::read<NetworkPass<T>>(*call.saved).backward(call, kernel);
  if (call.saved == nullptr) return NetworkPass<T>().forward(call, kernel);
  SavedAccess::reuse<NetworkPass<T>>(*call.saved).forward(call, kernel);
}

}  // namespace

void run_network(const Call& call, bool backward, const PartKernel& kernel) {
  const auto run = call.dtype == DType::float32   ? run_network_in<float>
                   : call.dtype == DType::float64 ? run_network_in<double>
                   : call.dtype == DType::float16 ? run_network_in<SixteenBits<DType::float16>>
                                                  : run_network_in<SixteenBits<DType::bfloat16>>;
  run(call, backward, kernel);
}

void add_networks(Backend& backend) {
  for (Support& support : backend.supports) support.limits.take_networks(*support.layer);
  for (const bool backward : {false, true}) {
    std::function<void(const Call&)>& pass = backward ? backend.backward : backend.forward;
    if (!pass) continue;
    pass = [single = pass, backward](const Call& call) {
      if (!call.layer->is_network()) return single(call);
      run_network(call, backward, [&](const Part& /*part*/, const Call& own) { single(own); });
    };
  }
}

}  // namespace seqparity
