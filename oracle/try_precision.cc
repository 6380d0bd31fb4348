#include "seqparity/core/text.h"
#include "seqparity/oracle/inquiry.h"

namespace seqparity::oracle {
namespace {

void try_looser_contracts(Inquiry& inquiry) {
  const auto coarseness = [](const Contract& contract) {
    return std::pair(contract.elem + contract.operand / 4, !contract.fused);
  };
  for (const Contract& looser : standard_contracts()) {
    if (coarseness(looser) <= coarseness(inquiry.contract)) continue;
    const std::size_t before = inquiry.found().size();
    inquiry.suppose("contract:" + looser.name,
                    text("meets ", looser.name, " but not ", inquiry.contract.name), [&](Reading& reading) {
                      reading.contract = looser;
                      return true;
                    });
    // tf32 is no finer than float16, but rounds other things.
    if (inquiry.found().size() > before && looser.operand == 0) return;
  }
}

void try_activation_error(Inquiry& inquiry) {
  const auto fits_with = [&](double error) {
    return inquiry.fits([&](Reading& reading) {
      reading.contract.act = error;
      return true;
    });
  };
  // An activation cannot be wrong in sums over the batch and right in all their rows, though slack for it
  // would add up to cover much.
  if (!inquiry.open("activation_error") ||
      inquiry.subject.layer->tensor(inquiry.lead().name).rows == Rows::shared)
    return;
  for (const double error : {1e-12, 1e-9, 1e-7, 2e-6, 4e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2}) {
    if (error <= inquiry.contract.act || !fits_with(error)) continue;
    const std::string base = inquiry.contract.name.substr(0, inquiry.contract.name.find(':'));
    return inquiry.accept("activation_error",
                          text("sigmoid or tanh is approximate: meets ", base, ":act=", error));
  }
}

}  // namespace

void try_precision(Inquiry& inquiry) {
  try_looser_contracts(inquiry);
  try_activation_error(inquiry);
}

}  // namespace seqparity::oracle
