#include "fuzz/layouts.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/sequence_to_batch.h"

namespace seqparity::fuzz {
namespace {

Lengths some(Source& source, Index fewest, Index most, Index shortest, Index longest) {
  Lengths lengths(source.between(fewest, most));
  for (Index& length : lengths) length = source.between(shortest, longest);
  return lengths;
}

Lengths ascending(Source& source) {
  Lengths lengths = some(source, 3, 5, 1, 2);
  std::partial_sum(lengths.begin(), lengths.end(), lengths.begin());
  return lengths;
}

Lengths descending(Source& source) {
  const Lengths lengths = ascending(source);
  return {lengths.rbegin(), lengths.rend()};
}

/// A rotation by one of three or more is not its own inverse.
Lengths rotated(Source& source) {
  Lengths lengths = descending(source);
  std::rotate(lengths.begin(), source.one_in(2) ? lengths.end() - 1 : lengths.begin() + 1, lengths.end());
  return lengths;
}

Lengths with_one(Lengths lengths, Index position, Index length) {
  lengths.push_back(length);
  std::rotate(lengths.begin() + position, lengths.end() - 1, lengths.end());
  return lengths;
}

Lengths with_one_anywhere(Source& source, Index shortest, Index longest) {
  const Lengths others = some(source, 1, 3, 1, 4);
  const Index position = source.between(0, std::ssize(others));
  return with_one(others, position, source.between(shortest, longest));
}

Index total(const Lengths& lengths) { return std::accumulate(lengths.begin(), lengths.end(), Index{0}); }
Index longest(const Lengths& lengths) {
  return lengths.empty() ? 0 : *std::max_element(lengths.begin(), lengths.end());
}
Index distinct(const Lengths& lengths) { return std::ssize(std::set<Index>(lengths.begin(), lengths.end())); }

bool sort_is_not_its_inverse(const Lengths& lengths) {
  std::vector<Index> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  const std::vector<Index> order = sequence_to_batch(offsets).batch_order;
  return std::any_of(order.begin(), order.end(), [&](Index s) { return order[order[s]] != s; });
}

}  // namespace

const std::vector<LayoutClass>& layout_classes() {
  using L = const Lengths&;
  static const std::vector<LayoutClass> classes = {
      {"one_sequence", [](Source& s) { return some(s, 1, 1, 1, 9); }, [](L l) { return l.size() == 1; },
       true},
      {"several", [](Source& s) { return some(s, 2, 9, 1, 7); },
       [](L l) { return l.size() > 1 && l.size() <= 16; }, true},
      {"no_sequences", [](Source&) { return Lengths(); }, [](L l) { return l.empty(); }, true},
      {"all_empty", [](Source& s) { return some(s, 1, 3, 0, 0); },
       [](L l) { return !l.empty() && total(l) == 0; }},
      {"empty_first", [](Source& s) { return with_one(some(s, 1, 4, 1, 5), 0, 0); },
       [](L l) { return total(l) > 0 && l.front() == 0; }},
      {"empty_middle", [](Source& s) { return with_one(some(s, 2, 4, 1, 5), 1, 0); },
       [](L l) { return total(l) > 0 && l.size() > 2 && std::count(l.begin() + 1, l.end() - 1, 0) > 0; }},
      {"empty_last",
       [](Source& s) {
         const Lengths others = some(s, 1, 4, 1, 5);
         return with_one(others, std::ssize(others), 0);
       },
       [](L l) { return total(l) > 0 && l.back() == 0; }},
      {"mostly_empty",
       [](Source& s) { return with_one(with_one(with_one(some(s, 2, 6, 0, 1), 0, 0), 0, 0), 2, 3); },
       [](L l) { return total(l) > 0 && std::count(l.begin(), l.end(), 0) > 1; }},
      {"single_steps", [](Source& s) { return some(s, 1, 6, 1, 1); }, [](L l) { return longest(l) == 1; }},
      {"equal",
       [](Source& s) {
         const Index count = s.between(2, 8);
         return Lengths(count, s.between(2, 6));
       },
       [](L l) { return l.size() > 1 && total(l) > 0 && distinct(l) == 1; }},
      {"ascending", ascending, [](L l) { return distinct(l) > 1 && std::is_sorted(l.begin(), l.end()); }},
      {"descending", descending, [](L l) { return distinct(l) > 1 && std::is_sorted(l.rbegin(), l.rend()); }},
      {"unsorted", rotated, sort_is_not_its_inverse},
      {"ties", [](Source& s) { return with_one(some(s, 4, 8, 2, 4), 1, 1); },
       [](L l) { return distinct(l) > 1 && distinct(l) < std::ssize(l); }},
      {"one_long", [](Source& s) { return with_one_anywhere(s, 17, 70); },
       [](L l) { return longest(l) > 16; }},
      {"over_16_sequences", [](Source& s) { return some(s, 17, 70, 0, 4); },
       [](L l) { return l.size() > 16; }, true},
      {"over_256_sequences", [](Source& s) { return some(s, 290, 340, 0, 7); },
       [](L l) { return l.size() > 256; }, true, true},
      {"over_4096_sequences", [](Source& s) { return some(s, 4097, 4200, 1, 2); },
       [](L l) { return l.size() > 4096; }, true, true},
      {"over_256_steps", [](Source& s) { return with_one_anywhere(s, 260, 330); },
       [](L l) { return longest(l) > 256; }, false, true},
      {"over_1000_steps", [](Source& s) { return with_one_anywhere(s, 1030, 1100); },
       [](L l) { return longest(l) > 1000; }, false, true},
      {"over_20000_rows", [](Source& s) { return some(s, 450, 480, 45, 50); },
       [](L l) { return total(l) > 20000; }, false, true},
      {"over_65536_rows", [](Source& s) { return some(s, 350, 360, 188, 200); },
       [](L l) { return total(l) > 65536; }, false, true},
  };
  return classes;
}

}  // namespace seqparity::fuzz
