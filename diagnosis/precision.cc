#include <algorithm>
#include <bit>
#include <cmath>

#include "core/text.h"
#include "diagnosis/hypotheses.h"
#include "oracle/end_to_end.h"
#include "oracle/quantisation.h"

namespace seqparity::diagnosis {
namespace {

constexpr Index kUsualChunk = 64;

/// With `bits` after the leading one, to the nearest or towards zero.
double shortened(double value, int bits, bool truncate) {
  const std::uint64_t dropped = (std::uint64_t{1} << (52 - bits)) - 1;
  return std::bit_cast<double>((std::bit_cast<std::uint64_t>(value) + (truncate ? 0 : dropped / 2)) &
                               ~dropped);
}

/// Whether the errors in a tensor go much the same way as `guess - right`.
bool follows(const Tensor& got, const Tensor& right, const Tensor& guess) {
  constexpr Index kFewestElements = 8;
  double along = 0, errors = 0, guesses = 0;
  for (Index i = 0; i < got.size(); ++i) {
    const double error = got.get(i) - right.get(i);
    const double guessed = guess.get(i) - right.get(i);
    along += error * guessed;
    errors += error * error;
    guesses += guessed * guessed;
  }
  // Unrelated errors have a correlation of about one over the root of their count.
  const double least = std::clamp(3 / std::sqrt(static_cast<double>(got.size())), 0.3, 0.9);
  return got.size() >= kFewestElements && along > least * std::sqrt(errors * guesses) &&
         along > 0.4 * guesses && along < 2.5 * guesses;
}

/// Whether the result shows a narrower type at work: its values have few digits, or its errors are those of
/// inputs that were rounded.
bool shows_rounding(const Failure& failure) {
  const std::string& name = failure.lead().name;
  const Tensor& lead = failure.result.at(name);
  for (const DType narrow : {DType::float16, DType::bfloat16, DType::float32}) {
    Index fitting = 0;
    while (fitting < lead.size() && round_to(narrow, lead.get(fitting)) == lead.get(fitting)) ++fitting;
    if (size_of(narrow) < size_of(failure.subject.dtype) && fitting == lead.size()) return true;
  }
  const bool in_sample = failure.sample() && failure.sample()->result.contains(name);
  Case subject = converted(in_sample ? failure.sample()->subject : failure.subject, DType::float64);
  if ((!in_sample && !failure.is_small()) || (subject.layer->hides_state() && state_elements(subject) > 1e7))
    return false;
  subject.wanted = {name};
  subject.inference = false;
  std::erase_if(subject.initial, [&](const auto& entry) { return entry.first != name; });
  const Tensor& got = (in_sample ? failure.sample()->result : failure.result).at(name);
  const Tensor right = run_in_double(subject).at(name);
  for (const int bits : {10, 7}) {
    for (const int way : {0, 1, 2, 3}) {
      Case rounded = subject;
      for (auto& [input, tensor] : rounded.tensors) {
        const Content content = subject.layer->tensor(input).content;
        const bool is_weight =
            content == Content::weight || content == Content::input_weight || content == Content::projection;
        for (Index i = 0; content != Content::offsets && (is_weight || way >= 2) && i < tensor.size(); ++i)
          tensor.data<double>()[i] = shortened(tensor.data<double>()[i], bits, way % 2 == 1);
      }
      if (follows(got, right, run_in_double(rounded).at(name))) return true;
    }
  }
  return false;
}

double rounded_up(double value, int digits) {
  const double unit = std::pow(10, std::floor(std::log10(value)) - digits + 1);
  return std::ceil(value / unit - 1e-9) * unit;
}

void try_looser_contracts(Failure& failure, bool tentative) {
  const auto coarseness = [](const Contract& contract) {
    return std::pair(contract.elem + contract.operand / 4, !contract.fused);
  };
  for (const Contract& looser : standard_contracts()) {
    if (coarseness(looser) <= coarseness(failure.contract)) continue;
    const auto loosen = [&](Variant& variant) {
      variant.contract = looser;
      variant.contract.chunk = failure.contract.chunk;
      return true;
    };
    if (!failure.open("contract:" + looser.name) || !failure.fits(loosen, true)) continue;
    failure.accept({.id = "contract:" + looser.name,
                    .words = text("meets ", looser.name, " but not ", failure.contract.name),
                    .tentative = tentative});
    // tf32 is no finer than float16, but rounds other things.
    if (looser.operand == 0 || !failure.is_small()) return;
  }
}

/// A value that the equations keep wide, such as the state. Either form of the equations may have it.
void try_narrowed(Failure& failure) {
  const Layer& layer = *failure.subject.layer;
  if (layer.chunk_equations == nullptr || !failure.contract.fused) return;
  for (const Node& node : chunk_graph(layer, failure.subject.attributes, failure.sizes, 1).nodes) {
    if (node.name.empty() || node.precision == Precision::stored) continue;
    std::string id = "narrow:" + node.name;
    std::replace(id.begin(), id.end(), ' ', '_');
    const bool is_state = node.precision == Precision::state;
    for (const Index chunk : {failure.contract.chunk > 0 ? failure.contract.chunk : kUsualChunk, Index{0}}) {
      if (chunk == 0 && !is_state) continue;
      failure.suppose(
          {id,
           text("it keeps the ", node.name, is_state && !failure.failed_forward() ? "'s gradient" : "",
                " in 16 bits, where float32 is needed"),
           node.name},
          [&](Variant& variant) {
            variant.contract.narrowed = node.name;
            variant.contract.chunk = chunk;
            // Drawn cases are confirmed on others, so a bound that sees little may do for them.
            variant.widens = variant.contract.narrow() && !variant.subject.data.empty();
            return true;
          });
    }
  }
}

void try_chunks(Failure& failure) {
  if (!failure.open("contract:chunk")) return;
  const auto fits = [&](const Contract& chunked) {
    return failure.fits(
        [&](Variant& variant) {
          variant.contract = chunked;
          return variant.widens = true;
        },
        true);
  };
  if (std::optional<Explanation> advice = chunk_advice(failure.subject, failure.contract, fits))
    failure.accept(std::move(*advice));
}

/// A fixed-point state shows in the rows themselves.
void try_grid(Failure& failure) {
  constexpr int kFinest = 21;
  constexpr Index kFewestElements = 4;
  const Tensor* rows = find(failure.result, "hidden");
  if (rows == nullptr || failure.contract.narrow() || !failure.subject.layer->recurrent) return;
  const std::vector<double> values = rows->values();
  const auto lie_on = [&](int bits) {
    return std::all_of(values.begin(), values.end(), [&](double value) {
      return std::ldexp(value, bits) == std::rint(std::ldexp(value, bits));
    });
  };
  int bits = kFinest + 1;
  while (bits > 1 && lie_on(bits - 1)) --bits;
  // A narrow floating-point type has no one step: its small values lie on a finer grid than its large ones.
  const auto odd = std::count_if(values.begin(), values.end(), [&](double value) {
    return std::abs(std::fmod(std::ldexp(value, bits), 2)) == 1;
  });
  const auto nonzero = std::ssize(values) - std::count(values.begin(), values.end(), 0.0);
  if (failure.confirming() ? failure.confirming()->id != "contract:grid"
                           : bits > kFinest || odd < kFewestElements || 4 * odd < nonzero)
    return;
  const std::string name = text(failure.contract.base(), ":grid=2^-", std::min(bits, kFinest));
  const auto loosen = [&](Variant& variant) {
    variant.contract = parse_contract(name);
    return true;
  };
  if (failure.fits(loosen, true))
    failure.accept({.id = "contract:grid", .words = text("its state is in fixed point: meets ", name)});
}

/// Whether the errors are those of a quantised input, or of quantised weights.
bool shows_quantisation(const Failure& failure) {
  const std::string& name = failure.lead().name;
  const bool in_sample = failure.sample() && failure.sample()->result.contains(name);
  if (!in_sample && !failure.is_small()) return false;
  Case subject = converted(in_sample ? failure.sample()->subject : failure.subject, DType::float64);
  subject.wanted = {name};
  subject.initial.clear();
  const Tensor& got = (in_sample ? failure.sample()->result : failure.result).at(name);
  const Tensor right = run_in_double(subject).at(name);
  for (const auto& [of_weights, levels] :
       {std::pair(true, 254), std::pair(true, 255), std::pair(false, 255), std::pair(false, 127)}) {
    Case rounded = subject;
    for (auto& [input, tensor] : rounded.tensors) {
      const Content content = subject.layer->tensor(input).content;
      if (of_weights ? content != Content::weight && content != Content::input_weight : input != "input")
        continue;
      oracle::Range range;
      range.include(failure.subject.find(input));
      const double step =
          (of_weights ? 2 * std::max(-range.low, range.high) : range.high - range.low) / levels;
      for (Index i = 0; step > 0 && i < tensor.size(); ++i)
        tensor.set(i, std::rint(tensor.get(i) / step) * step);
    }
    if (follows(got, right, run_in_double(rounded).at(name))) return true;
  }
  return false;
}

void try_quantisation(Failure& failure) {
  // Eight bits give errors far beyond the bound of float32.
  constexpr double kLeastRatio = 30;
  const std::string id = "contract:" + int8_dynamic().name;
  if (failure.contract.name != "float32" || !failure.failed_forward() || !failure.subject.layer->recurrent ||
      failure.subject.layer->hides_state() || !failure.open(id))
    return;
  if (!failure.confirming() && !(failure.lead().worst.ratio > kLeastRatio && shows_quantisation(failure)))
    return;
  const auto loosen = [&](Variant& variant) {
    variant.contract = int8_dynamic();
    return true;
  };
  if (failure.fits(loosen))
    failure.accept({.id = id, .words = text("meets ", int8_dynamic().name, " but not float32")});
}

void try_activation_error(Failure& failure, bool tentative) {
  const auto fits_with = [&](double error) {
    return failure.fits(
        [&](Variant& variant) {
          variant.contract.act = error;
          return true;
        },
        true);
  };
  // An activation cannot be wrong in sums over the batch and right in all their rows, though slack for it
  // would add up to cover much.
  if (!failure.open("activation_error") || failure.subject.layer->hides_state() ||
      failure.subject.layer->tensor(failure.lead().name).rows == Rows::shared)
    return;
  // No smaller error could move an output as far as the worst is off.
  const Miss& worst = failure.lead().worst;
  const double least =
      failure.failed_forward() && !failure.is_small() ? failure.contract.act * worst.ratio / 2 : 0;
  double low = std::max(failure.contract.act, least);
  for (double high : {1e-12, 1e-9, 1e-7, 2e-6, 4e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2}) {
    if (high <= low) continue;
    if (!fits_with(high)) {
      low = high;
      continue;
    }
    constexpr double kCloseEnough = 1.1;
    while ((failure.is_small() || failure.confirming()) && high > kCloseEnough * low) {
      const double middle = std::sqrt(low * high);
      (fits_with(middle) ? high : low) = middle;
    }
    // Other arguments may meet a larger error than these did.
    constexpr double kRoom = 1.5;
    return failure.accept(
        {.id = "activation_error",
         .words = text("sigmoid or tanh is approximate, by about ", rounded_up(high, 2), ": meets ",
                       failure.contract.base(), ":act=", rounded_up(kRoom * high, 1)),
         .tentative = tentative,
         .error = high});
  }
}

}  // namespace

// Small errors of any origin meet a looser contract, so one goes first only if the result shows its rounding.

void try_rounding(Failure& failure) {
  try_grid(failure);
  try_chunks(failure);
  try_narrowed(failure);
  if (failure.found().empty()) try_quantisation(failure);
  if (failure.confirming() || ((failure.found().empty() || failure.is_small()) && shows_rounding(failure)))
    try_looser_contracts(failure, !failure.found().empty());
}

void try_precision(Failure& failure) {
  // End to end, a coarser arithmetic reaches most elements.
  constexpr Index kFewMisses = 20;
  if (failure.lead().by_sensitivity && failure.lead().outside * kFewMisses < failure.lead().elements &&
      failure.lead().worst.ratio > kFewMisses && !failure.confirming())
    return;
  // In 16 bits, each rounding is larger than any usual error of an activation.
  if (failure.contract.narrow()) try_looser_contracts(failure, !failure.found().empty());
  if (failure.found().empty() || failure.is_small()) try_activation_error(failure, !failure.found().empty());
  const auto is_contract = [](const Explanation& each) { return each.id.starts_with("contract:"); };
  const std::vector<Explanation>& found = failure.found();
  if ((found.empty() || failure.is_small()) && !failure.confirming() &&
      std::none_of(found.begin(), found.end(), is_contract))
    try_looser_contracts(failure, true);
}

}  // namespace seqparity::diagnosis

std::optional<seqparity::Explanation> seqparity::chunk_advice(
    const Case& subject, const Contract& contract, const std::function<bool(const Contract&)>& meets) {
  if (subject.layer->chunk_equations == nullptr) return std::nullopt;
  for (Index chunk = diagnosis::kUsualChunk; chunk <= 256; chunk *= 2) {
    if (chunk <= contract.chunk) continue;
    Contract chunked = contract;
    chunked.chunk = chunk;
    if (!meets(chunked)) continue;
    return Explanation{"contract:chunk",
                       text("it meets ", contract.base(), ":chunk=", chunk,
                            ": if it works in chunks, declare that contract, with its own chunk length")};
  }
  return std::nullopt;
}
