#include <algorithm>
#include <map>

#include "core/text.h"
#include "diagnosis/hypotheses.h"
#include "fuzz/classes.h"
#include "fuzz/cut.h"

// Faults of kernels that work in chunks, told apart by the lengths at which they show.

namespace seqparity::diagnosis {
namespace {

constexpr Index kShortestChunk = 16;
constexpr Index kLongestChunk = 128;

bool is_right_alone(const Reruns& reruns) {
  const std::vector<fuzz::Piece> pieces = fuzz::pieces_of(reruns.failing());
  return pieces.size() > 1 && std::all_of(pieces.begin(), pieces.end(), [&](const fuzz::Piece& piece) {
           return !reruns.fails(fuzz::cut(reruns.failing(), {piece}));
         });
}

/// Whether single sequences like the failing case's go wrong, by their length.
class LengthTrials {
 public:
  explicit LengthTrials(Reruns& reruns) : reruns_(reruns) {}

  bool wrong(Index length) {
    const auto [entry, is_new] = wrong_.try_emplace(length);
    if (!is_new) return entry->second;
    for (const char* data : {"ordinary", "chunk_ends", "exact"})
      entry->second = entry->second || reruns_.fails(cheapened(reruns_.sibling(4, data, {length})));
    return entry->second;
  }

 private:
  /// With at most 4 columns and 2 heads, as far as the kernel takes that.
  Case cheapened(Case subject) const {
    const Layer& layer = *subject.layer;
    for (const char symbol : layer.width_symbols() + layer.heads) {
      Case smaller = fuzz::narrowed(
          subject, symbol, 0, std::min<Index>(validate(subject)[symbol], symbol == layer.heads ? 2 : 4));
      if (!reruns_.backend().reason_to_skip(smaller)) subject = std::move(smaller);
    }
    return subject;
  }

  Reruns& reruns_;
  std::map<Index, bool> wrong_;
};

std::optional<Explanation> about_chunks(LengthTrials& trials, Index chunk) {
  if (trials.wrong(chunk)) {
    if (trials.wrong(chunk - 1) || trials.wrong(chunk + 1) || !trials.wrong(2 * chunk)) return std::nullopt;
    return Explanation{"whole_chunks", text("it is wrong only where a length is a multiple of ", chunk)};
  }
  // Twice, so that a fault which needs rare values is not taken for one of these.
  if (!trials.wrong(chunk + 3) || !trials.wrong(2 * chunk + 5)) return std::nullopt;
  if (!trials.wrong(2 * chunk) && !trials.wrong(3 * chunk)) {
    return Explanation{"partial_chunk", text("it is right where a length is a multiple of ", chunk,
                                             ", and wrong where the last chunk is not full")};
  }
  if (trials.wrong(chunk - 1)) return std::nullopt;
  return Explanation{"chunk_boundary", text("it is right for up to ", chunk,
                                            " steps, and wrong once a sequence goes on into a second chunk")};
}

}  // namespace

std::optional<Explanation> try_lengths(Reruns& reruns) {
  if (reruns.failing().layer->chunk_equations == nullptr) return std::nullopt;
  if (is_right_alone(reruns))
    return Explanation{"crosses_sequences",
                       "each sequence is right when it runs alone, and wrong beside the others"};
  LengthTrials trials(reruns);
  if (trials.wrong(1) && !trials.wrong(2) && !trials.wrong(5) &&
      reruns.fails(reruns.sibling(5, "ordinary", {1, 1, 1})))
    return Explanation{"single_step", "decoding disagrees with prefill: it is wrong only for a single step"};
  for (Index chunk = kShortestChunk; chunk <= kLongestChunk; chunk *= 2) {
    if (std::optional<Explanation> cause = about_chunks(trials, chunk)) return cause;
  }
  if (!trials.wrong(1) && trials.wrong(2) && trials.wrong(5) && reruns.failing().has_any("initial_state")) {
    return Explanation{
        .id = "several_steps",
        .words = "prefill disagrees with decoding: it is right for a single step, and wrong for more",
        .tentative = true};
  }
  return std::nullopt;
}

std::optional<bool> fits_by_lengths(const Reruns& reruns, const std::string& id) {
  const Case& failing = reruns.failing();
  const auto some = [&](const auto& holds) {
    const fuzz::Lengths lengths = fuzz::lengths_of(failing, failing.layer->tensors.front());
    return std::any_of(lengths.begin(), lengths.end(), holds);
  };
  if (id == "crosses_sequences") return is_right_alone(reruns);
  if (id == "single_step") return some([](Index length) { return length == 1; });
  if (id == "several_steps") return some([](Index length) { return length > 1; });
  if (id == "whole_chunks")
    return some([](Index length) { return length > 0 && length % kShortestChunk == 0; });
  if (id == "partial_chunk") return some([](Index length) { return length % kLongestChunk != 0; });
  if (id == "chunk_boundary") return some([](Index length) { return length > kShortestChunk; });
  return std::nullopt;
}

}  // namespace seqparity::diagnosis
