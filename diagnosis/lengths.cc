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

/// Whether the first steps of a few long sequences go wrong, by their number. The values stay the same, so
/// that a fault which needs rare ones does not come and go with the length.
class LengthTrials {
 public:
  explicit LengthTrials(Reruns& reruns) : reruns_(reruns) {
    for (const char* data : {"ordinary", "chunk_ends", "exact"})
      long_.push_back(cheapened(reruns.sibling(4, data, {3 * kLongestChunk})));
  }

  /// False too if no sequence is that long.
  bool wrong(Index length) {
    const auto [entry, is_new] = wrong_.try_emplace(length);
    for (auto whole = long_.begin(); is_new && !entry->second && whole != long_.end(); ++whole)
      entry->second = length <= length_of(*whole) && reruns_.fails(fuzz::cut(*whole, {{0, {{0, length}}}}));
    return entry->second;
  }

  bool right(Index length) { return length <= length_of(long_.front()) && !wrong(length); }

 private:
  static Index length_of(const Case& subject) { return fuzz::lengths_of(subject).front(); }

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
  std::vector<Case> long_;
  std::map<Index, bool> wrong_;
};

template <class Holds>
bool has_length(const Case& subject, const Holds& holds) {
  const fuzz::Lengths lengths = fuzz::lengths_of(subject);
  return std::any_of(lengths.begin(), lengths.end(), holds);
}

/// Each must also account for the case that failed.
std::optional<Explanation> about_chunks(LengthTrials& trials, const Case& failing, Index chunk) {
  if (trials.wrong(chunk)) {
    const bool fits = has_length(failing, [&](Index length) { return length > 0 && length % chunk == 0; }) &&
                      trials.right(chunk - 1) && trials.right(chunk + 1) && !trials.right(2 * chunk);
    if (!fits) return std::nullopt;
    return Explanation{"whole_chunks", text("it is wrong only where a length is a multiple of ", chunk)};
  }
  if (!trials.wrong(chunk + 3) || trials.right(2 * chunk + 5)) return std::nullopt;
  if (trials.right(2 * chunk) && !trials.wrong(3 * chunk) &&
      has_length(failing, [&](Index length) { return length % chunk != 0; })) {
    return Explanation{"partial_chunk", text("it is right where a length is a multiple of ", chunk,
                                             ", and wrong where the last chunk is not full")};
  }
  if (trials.wrong(chunk - 1) || !has_length(failing, [&](Index length) { return length > chunk; }))
    return std::nullopt;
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
  if (trials.wrong(1) && trials.right(2) && trials.right(5) &&
      reruns.fails(reruns.sibling(5, "ordinary", {1, 1, 1})))
    return Explanation{"single_step", "decoding disagrees with prefill: it is wrong only for a single step"};
  for (Index chunk = kShortestChunk; chunk <= kLongestChunk; chunk *= 2) {
    if (std::optional<Explanation> cause = about_chunks(trials, reruns.failing(), chunk)) return cause;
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
  const auto some = [&](const auto& holds) { return has_length(reruns.failing(), holds); };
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
