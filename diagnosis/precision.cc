#include "core/text.h"
#include "diagnosis/failure.h"

namespace seqparity::diagnosis {
namespace {

void try_looser_contracts(Failure& failure) {
  const auto coarseness = [](const Contract& contract) {
    return std::pair(contract.elem + contract.operand / 4, !contract.fused);
  };
  for (const Contract& looser : standard_contracts()) {
    if (coarseness(looser) <= coarseness(failure.contract)) continue;
    const std::size_t before = failure.found().size();
    failure.suppose("contract:" + looser.name,
                    text("meets ", looser.name, " but not ", failure.contract.name), [&](Variant& variant) {
                      variant.contract = looser;
                      return true;
                    });
    // tf32 is no finer than float16, but rounds other things.
    if (failure.found().size() > before && looser.operand == 0) return;
  }
}

void try_activation_error(Failure& failure) {
  const auto fits_with = [&](double error) {
    return failure.fits([&](Variant& variant) {
      variant.contract.act = error;
      return true;
    });
  };
  // An activation cannot be wrong in sums over the batch and right in all their rows, though slack for it
  // would add up to cover much.
  if (!failure.open("activation_error") ||
      failure.subject.layer->tensor(failure.lead().name).rows == Rows::shared)
    return;
  for (const double error : {1e-12, 1e-9, 1e-7, 2e-6, 4e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2}) {
    if (error <= failure.contract.act || !fits_with(error)) continue;
    const std::string base = failure.contract.name.substr(0, failure.contract.name.find(':'));
    return failure.accept("activation_error",
                          text("sigmoid or tanh is approximate: meets ", base, ":act=", error));
  }
}

}  // namespace

void try_precision(Failure& failure) {
  try_looser_contracts(failure);
  try_activation_error(failure);
}

}  // namespace seqparity::diagnosis
