#include "selftest/kernels/catalog.h"

#include "core/text.h"

namespace seqparity::selftest {

Body::Body(const Style& style) : function_([style](Pass& pass) { pass.run(style); }) {}

Backend Body::backend(std::string name) const {
  const auto direction = [this](bool backward) {
    return [function = function_, backward](const Call& call) {
      Pass pass(call, backward);
      function(pass);
    };
  };
  return {.name = std::move(name), .forward = direction(false), .backward = direction(true)};
}

Faults& Faults::add(std::string_view name, const Layer& layer, std::string_view description,
                    std::string_view causes, const Body& body) {
  list_.push_back({.backend = body.backend(text("faulty/", name)),
                   .kind = std::string(kind_),
                   .description = std::string(description),
                   .causes = split(causes, ',')});
  list_.back().backend.supports.push_back({&layer});
  return *this;
}

Faults& Faults::in(DType dtype) {
  list_.back().backend.supports.front().dtype = dtype;
  return *this;
}

Faults& Faults::claims(Claim claim) {
  list_.back().backend.claims.push_back(claim);
  return *this;
}

Faults& Faults::takes(std::string_view extra) {
  Support& support = list_.back().backend.supports.front();
  support.limits =
      Limits::with_extras(*support.layer, [&](const std::string& name) { return name == extra; });
  return *this;
}

Faults& Faults::stacks(bool drops) {
  Support& support = list_.back().backend.supports.front();
  support.limits.take_networks(*support.layer, drops);
  return *this;
}

Faults& Faults::only_warns() {
  list_.back().expect = SelftestKernel::Expect::warning;
  return *this;
}

Faults& Faults::needs_more(std::string_view reason) {
  list_.back().needs_more = reason;
  return *this;
}

Faults& Faults::needs_large() {
  list_.back().needs_large = true;
  return needs_more("more than 2^31 elements");
}

}  // namespace seqparity::selftest
