#include "fuzz/shrink.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "fuzz/cut.h"
#include "fuzz/restack.h"

namespace seqparity::fuzz {
namespace {

/// Beyond this many sequences, changing them one at a time takes too many attempts.
constexpr Index kMostSingly = 8;

/// Over all attempts. A fault that needs a large case would otherwise take minutes.
constexpr Index kMostElementsTried = 40'000'000;

class Shrinker {
 public:
  Shrinker(Case failing, const std::function<bool(const Case&)>& fails, int attempts)
      : best_(std::move(failing)), fails_(fails), attempts_(attempts) {}

  Case run() && {
    // Sizes go first: zeros and absent tensors can leave a fault showing only in a large case.
    do {
      do {
        progress_ = false;
        drop_layers();
        drop_sequences();
        join_sequences();
        shorten();
        drop_inner_rows();
        narrow();
        shrink_in_step();
      } while (progress_);
      drop_options();
    } while (progress_);
    simplify_values();
    return std::move(best_);
  }

 private:
  bool attempt(Case candidate) {
    if (attempts_ <= 0 || elements_ > kMostElementsTried || candidate == best_ || !is_valid(candidate))
      return false;
    --attempts_;
    for (const auto& [name, tensor] : candidate.tensors) elements_ += tensor.size();
    if (!fails_(candidate)) return false;
    best_ = std::move(candidate);
    return progress_ = true;
  }

  template <class Change>
  bool attempt_with(const Change& change) {
    Case candidate = best_;
    change(candidate);
    return attempt(std::move(candidate));
  }

  void drop_layers() {
    const auto depth = [&] { return best_.layer->depth(); };
    while (depth() > 1 &&
           (attempt(restacked(best_, {0, depth() - 1})) || attempt(restacked(best_, {1, depth() - 1}))))
      continue;
    for (const int side : {0, 1}) {
      if (best_.layer->sides() == 2) attempt(restacked(best_, {0, depth(), side}));
    }
  }

  void drop_sequences() {
    // A fault that needs many sequences would waste every attempt on single ones.
    constexpr Index kMostPlaces = 12;
    for (Index chunk = std::ssize(pieces_of(best_)); chunk > 0; chunk = chunk == 1 ? 0 : (chunk + 1) / 2) {
      Index refusals = 0;
      for (Index end = std::ssize(pieces_of(best_)); end > 0 && refusals < kMostPlaces; end -= chunk) {
        std::vector<Piece> pieces = pieces_of(best_);
        pieces.erase(pieces.begin() + std::max<Index>(end - chunk, 0), pieces.begin() + end);
        refusals += attempt(cut(best_, pieces)) ? 0 : 1;
      }
    }
  }

  /// A fault in a sum over rows needs the rows, but not their boundaries.
  void join_sequences() {
    for (Index s = std::ssize(pieces_of(best_)) - 1; s > 0 && s < kMostSingly && best_.layer->recurrent;
         --s) {
      attempt(joined(best_, s));
    }
  }

  /// With sequence s made the end of the one before it.
  static Case joined(const Case& subject, Index s) {
    std::vector<Piece> pieces = pieces_of(subject);
    pieces[s - 1].ranges[0].count += pieces[s].ranges[0].count;
    pieces.erase(pieces.begin() + s);
    return cut(subject, pieces);
  }

  /// A fault may need the state that a sequence's first rows build up, and its last row, but not all between.
  void drop_inner_rows() {
    constexpr Index kLongest = 32;
    const Index count = std::ssize(pieces_of(best_));
    for (Index s = 0; s < count && count <= kMostSingly && best_.layer->recurrent; ++s) {
      for (Index row = pieces_of(best_)[s].ranges[0].count - 2; row > 0 && row < kLongest; --row) {
        std::vector<Piece> pieces = pieces_of(best_);
        const Piece tail{s, {{row + 1, pieces[s].ranges[0].count - row - 1}}};
        pieces[s].ranges[0].count = row;
        pieces.insert(pieces.begin() + s + 1, tail);
        attempt(joined(cut(best_, pieces), s + 1));
      }
    }
  }

  /// Takes up to `rows` from one end of some sequences, leaving each at least `least`.
  bool trim(Index first, Index count, std::size_t side, Index rows, Index least, bool from_start) {
    std::vector<Piece> pieces = pieces_of(best_);
    for (Index s = first; s < first + count; ++s) {
      RowRange& range = pieces[s].ranges[side];
      const Index taken = std::clamp<Index>(range.count - least, 0, rows);
      range = {from_start ? taken : 0, range.count - taken};
    }
    return attempt(cut(best_, pieces));
  }

  void shorten() {
    const std::vector<Piece> start = pieces_of(best_);
    const Index count = std::ssize(start);
    for (std::size_t side = 0; count > 0 && side < start[0].ranges.size(); ++side) {
      Index longest = 0;
      for (const Piece& piece : start) longest = std::max(longest, piece.ranges[side].count);
      for (Index rows = longest; rows > 0; rows /= 2) {
        for (const bool from_start : {false, true}) {
          while (trim(0, count, side, rows, 1, from_start)) continue;
          for (Index s = 0; s < count && count <= kMostSingly; ++s) {
            while (trim(s, 1, side, rows, rows == 1 ? 0 : 1, from_start)) continue;
          }
        }
      }
    }
  }

  void narrow() {
    std::string counts;
    for (const AttributeSpec& spec : best_.layer->attributes)
      counts.append(spec.kind == AttributeSpec::Kind::count ? 1 : 0, spec.symbol);
    for (const char symbol : counts + best_.layer->width_symbols() + "IP") {
      const auto width = [&] { return validate(best_)[symbol]; };
      const auto keep = [&](Index count) {
        return count >= 1 && count < width() &&
               (attempt(narrowed(best_, symbol, 0, count)) ||
                attempt(narrowed(best_, symbol, width() - count, count)));
      };
      if (keep(1) || keep(2) || keep(3)) continue;
      // Powers of two keep the remainder of the width by a tile.
      for (Index columns = 512; columns > 0; columns /= 2) {
        while (keep(width() - columns)) continue;
      }
    }
  }

  /// A fault may need two sizes to stay equal.
  void shrink_in_step() {
    const std::string symbols = best_.layer->width_symbols();
    for (Index count = 1; symbols.size() == 2 && count < validate(best_)[symbols[0]] &&
                          validate(best_)[symbols[0]] == validate(best_)[symbols[1]];
         count *= 2) {
      attempt(narrowed(narrowed(best_, symbols[0], 0, count), symbols[1], 0, count));
    }
    const Index sequences = std::ssize(pieces_of(best_));
    for (Index i = 0;
         i < sequences * sequences && sequences <= kMostSingly / 2 && pieces_of(best_)[0].ranges.size() == 2;
         ++i) {
      while (trim_both_sides(i / sequences, i % sequences)) continue;
    }
  }

  /// Takes one row from a sequence of the first ragged input, and one from a sequence of the second.
  bool trim_both_sides(Index of_first, Index of_second) {
    std::vector<Piece> pieces = pieces_of(best_);
    return --pieces[of_first].ranges[0].count >= 0 && --pieces[of_second].ranges[1].count >= 0 &&
           attempt(cut(best_, pieces));
  }

  void drop_options() {
    attempt_with([](Case& c) { c.property.clear(); });
    attempt_with([](Case& c) { c.threads = 1; });
    attempt_with([](Case& c) { c.placement = Placement::aligned; });
    attempt_with([](Case& c) {
      c.accumulate = false;
      c.initial.clear();
    });
    attempt_with([](Case& c) {
      c.wanted.clear();
      std::erase_if(c.initial, [&](const auto& entry) { return !contains(c.wanted_names(), entry.first); });
    });
    for (const TensorSpec& spec : best_.layer->tensors) {
      if (!spec.optional || spec.returned() || spec.part > 0) continue;
      attempt_with([&](Case& c) {
        for (const Part& part : c.layer->parts) {
          c.tensors.erase(spec.name + part.suffix);
          c.initial.erase(text("grad_", spec.name, part.suffix));
        }
      });
    }
    for (const AttributeSpec& spec : best_.layer->all_attributes()) {
      if (!spec.is_default_in(best_.attributes))
        attempt_with([&](Case& c) { spec.set(c.attributes, spec.default_value()); });
    }
  }

  void simplify_values() {
    for (const TensorSpec& spec : best_.layer->tensors) {
      if (spec.integer() || best_.find(spec.name) == nullptr) continue;
      // Coarser values come first; 0 stands for all zeros.
      for (const double per_unit : {0, 1, 8, 1024}) {
        // With no data at all, a replay on the mended kernel could not pass: it would show nothing.
        if (spec.content == Content::data && per_unit < 8) continue;
        const bool simpler = attempt_with([&](Case& c) {
          // Rounded values are no longer random, so only what the worst-case bound proves can remain.
          if (!c.data.empty()) c.data = "simplified";
          Tensor& tensor = c.tensors.at(spec.name);
          for (Index i = 0; i < tensor.size(); ++i) {
            tensor.set(i, per_unit == 0 ? 0 : std::round(tensor.get(i) * per_unit) / per_unit);
          }
        });
        if (simpler) break;
      }
    }
  }

  Case best_;
  const std::function<bool(const Case&)>& fails_;
  int attempts_;
  Index elements_ = 0;
  bool progress_ = false;
};

}  // namespace

Case shrink(Case failing, const std::function<bool(const Case&)>& fails, int attempts) {
  return Shrinker(std::move(failing), fails, attempts).run();
}

}  // namespace seqparity::fuzz
