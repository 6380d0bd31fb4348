#include "fuzz/size_sweep.h"

#include <algorithm>
#include <numeric>

#include "fuzz/matrix_state.h"

namespace seqparity::fuzz {
namespace {

/// Gives out each of its cards once before it repeats any.
class ShuffledCycle {
 public:
  explicit ShuffledCycle(std::vector<std::string> values)
      : values_(std::move(values)), next_(values_.size()) {}

  const std::string& next(Random& random) {
    if (next_ == values_.size()) {
      random.shuffle(values_);
      next_ = 0;
    }
    return values_[next_++];
  }

 private:
  std::vector<std::string> values_;
  std::size_t next_;
};

/// What a region's cases cost.
enum class Cost {
  little,
  much,  ///< Nothing is added that makes a case dearer, such as a dense input weight.
  most,  ///< Also, only forward runs, with every optional input.
};

class Sweep {
 public:
  Sweep(const Layer& layer, bool quick, Random& random) : layer_(layer), quick_(quick), random_(random) {}

  std::vector<CaseRequest> run() && {
    if (layer_.hides_state()) add_chunk_boundaries();
    add_tile_remainders();
    add_multiples();
    if (layer_.hides_state()) {
      add_real_heads();
    } else if (layer_.recurrent) {
      add_recurrent_thresholds();
    } else if (layer_.width_symbols().size() > 1) {
      add_two_width_thresholds();
    } else {
      add_one_width_thresholds();
    }
    return std::move(all_);
  }

 private:
  bool has_offsets() const { return layer_.tensors.front().integer(); }

  Lengths some(Index count, Index shortest, Index longest) {
    Lengths lengths(count);
    for (Index& length : lengths) length = random_.between(shortest, longest);
    return lengths;
  }

  /// Short sequences with so many rows in all.
  Lengths with_rows(Index rows) {
    Lengths lengths;
    for (; rows > 0; rows -= lengths.back())
      lengths.push_back(has_offsets() ? std::min(rows, random_.between(1, 12)) : 1);
    return lengths;
  }

  /// Every number of live sequences up to `count` occurs at some step.
  Lengths staircase(Index count) {
    Lengths lengths(count);
    std::iota(lengths.begin(), lengths.end(), Index{1});
    random_.shuffle(lengths);
    return lengths;
  }

  CaseRequest sized(Lengths lengths, Index width, Index second_width = 0) const {
    CaseRequest request{.lengths = std::move(lengths)};
    const std::string symbols = layer_.width_symbols();
    request.widths[symbols.front()] = width;
    if (second_width > 0)
      request.widths[layer_.recurrent && symbols.size() == 1 ? 'I' : symbols.back()] = second_width;
    return request;
  }

  void add_tile_remainders() {
    constexpr Index kRowTile = 8;
    constexpr Index kColumnTile = 16;
    std::vector<CaseRequest> grid;
    for (Index width = 1; width <= 2 * kColumnTile; ++width) {
      // One recurrent case has every number of rows.
      if (layer_.recurrent) grid.push_back(sized(staircase(width % 4 == 0 ? 2 * kRowTile : kRowTile), width));
      for (Index rows = 1; rows <= kRowTile && !layer_.recurrent; ++rows) {
        const Index more = width > kColumnTile ? kRowTile : 0;
        grid.push_back(sized(with_rows(rows + more), width));
      }
    }
    for (Index i = 0; i < kRowTile * kRowTile && layer_.width_symbols().size() > 1; ++i)
      grid.push_back(sized(with_rows(3), 1 + i / kRowTile, 1 + i % kRowTile));
    add(grid, Cost::little);
  }

  void add_multiples() {
    std::vector<CaseRequest> wide;
    for (const Index width : {36, 40, 56, 60, 72, 80, 96, 112, 120, 144, 160, 192}) {
      wide.push_back(sized(with_rows(7), width));
      if (layer_.width_symbols().size() > 1) wide.push_back(sized(with_rows(7), 5, width));
    }
    add(wide, Cost::much);

    std::vector<CaseRequest> tall;
    for (Index rows = 32; rows <= 1024; rows *= 2) {
      const Index width = random_.between(2, 4);
      for (const Index beyond : {-1, 0, 1}) tall.push_back(sized(with_rows(rows + beyond), width));
      if (!layer_.recurrent || layer_.find_tensor("input_weight") == nullptr) continue;
      tall.push_back(sized(with_rows(rows + 3), width, width + 3));
      tall.back().classes["input_weight"] = "random";
    }
    add(tall, Cost::much);

    std::vector<CaseRequest> dense;
    for (const Index count : {12, 16, 17, 24, 32, 33, 48, 64}) {
      for (int i = 0; i < 2; ++i) {
        const Index length = random_.between(2, 3);
        dense.push_back(sized(Lengths(count, length), random_.pick<Index>({3, 4, 8, 16})));
      }
    }
    add(dense, Cost::little);
  }

  void add_recurrent_thresholds() {
    std::vector<CaseRequest> projected;
    for (const Index inputs : {31, 32, 33, 63, 64, 65, 100, 128, 130, 257, 300, 513, 1025}) {
      const Index rows = random_.between(3, 12);
      const Index width = random_.between(2, 9);
      projected.push_back(sized(with_rows(rows), width, inputs));
      projected.back().classes["input_weight"] = "random";
    }
    add(projected, Cost::little);

    add_each(3, [&](int i) { return sized(some(33 + i, 1, 2), 128 + i); });
    add_each(3, [&](int i) { return sized({130 + i, 2}, 64 + i); });
    const std::vector<std::string>& functions = layer_.find_attribute("activation")->choices;
    add_each(static_cast<int>(functions.size()), [&](int i) {
      CaseRequest request = sized({70 + i, 3, 130}, 3 + i);
      request.classes["activation"] = functions[i];
      return request;
    });
    add({sized(staircase(130), 2)}, Cost::much);
    add({sized({2050, 2}, 2), sized({3, 2100}, 1)}, Cost::much);
    add({sized(some(350, 47, 50), 1)}, Cost::most);
    add({sized({2, 32800}, 1)}, Cost::most);
    add({sized({2}, 1025)}, Cost::most);
    if (layer_.stream_state.empty()) return;
    CaseRequest stream = sized(some(100, 41, 44), 2);
    stream.classes[layer_.stream_state] = "random";
    add({stream}, Cost::most);
  }

  /// As a region of its own, so that a quick run has it too.
  void add_with(const Lengths& lengths, const std::string& data, Index keys, Index values) {
    CaseRequest request = sized(lengths, keys, values);
    request.classes["data"] = data;
    add({request}, Cost::much);
  }

  void add_chunk_boundaries() {
    const std::vector<std::string> kinds = {"chunk_ends", "exact", "ordinary"};
    for (int round = 0; round < (quick_ ? 1 : 3); ++round) {
      std::size_t turn = round;
      for (Index chunk = 16; chunk <= (round == 2 ? 256 : 128); chunk *= 2) {
        for (const Lengths& lengths :
             {Lengths{chunk - 1}, {chunk, chunk}, {chunk + 1}, {chunk + 3, 5, 2 * chunk}})
          add_with(lengths, kinds[turn++ % kinds.size()], 4, random_.between(2, 5));
      }
      for (const std::string& kind : round < 2 ? matrix_state_kinds() : std::vector<std::string>())
        add_with({70, 3, 131}, kind, 4 << round, random_.between(2, 5));
    }
  }

  /// In prefill and in decoding.
  void add_real_heads() {
    ShuffledCycle kinds({"ordinary", "exact"});
    for (const auto& [keys, values] :
         {std::pair(64, 64), std::pair(128, 128), std::pair(64, 128), std::pair(128, 64)}) {
      if (quick_ && keys != values) continue;
      add_with({keys == values && !quick_ ? 67 : 5, 2}, kinds.next(random_), keys, values);
      add_with({1, 1, 1}, kinds.next(random_), keys, values);
    }
    add({sized(Lengths(70, 1), 4, 4)}, Cost::much);
    add({sized({2100, 2}, 2, 2)}, Cost::most);
  }

  void add_one_width_thresholds() {
    add_each(4, [&](int i) { return sized(with_rows(2), (i < 2 ? 2049 : 4097) + i); });
    if (!has_offsets()) {
      add({sized(with_rows(2001), 33)}, Cost::much);
      return add({sized(with_rows(65540), 1)}, Cost::most);
    }
    CaseRequest large = sized({1, 2001}, 33);
    large.alike_sides = true;
    add({large}, Cost::much);
    std::vector<CaseRequest> both;
    for (const Index rows : {8, 9, 17, 33, 70, 130, 260, 1030}) {
      both.push_back(sized({rows, 1, rows + 3}, random_.between(1, 5)));
      both.back().alike_sides = true;
    }
    add(both, Cost::little);
  }

  void add_two_width_thresholds() {
    add_each(6, [&](int i) { return sized(with_rows(2), 96 + 8 * i, 140 - 7 * i); });
    add_each(2, [&](int i) { return sized(with_rows(2), 257 + i, 259); });
    add_each(2, [&](int i) { return sized(with_rows(129 + 2 * i), 32, 33); });
    add_each(4, [&](int i) { return i < 2 ? sized(with_rows(2), 4097, 2) : sized(with_rows(2), 2, 4097); });
    add({sized(with_rows(65540), 1, 2)}, Cost::much);
  }

  template <class Make>
  void add_each(int count, const Make& make) {
    std::vector<CaseRequest> region;
    region.reserve(count);
    for (int i = 0; i < count; ++i) region.push_back(make(i));
    add(region, Cost::much);
  }

  std::map<std::string, ShuffledCycle> cycles_for(Cost cost, bool long_run) const {
    std::map<std::string, ShuffledCycle> cycles;
    const auto put = [&](const std::string& family, std::vector<std::string> values) {
      cycles.emplace(family, ShuffledCycle(std::move(values)));
    };
    for (const AttributeSpec& spec : layer_.attributes) {
      std::vector<std::string> values = spec.choices;
      // It would change the width to 1.
      std::erase(values, "sequence_softmax");
      // Unbounded gates explode over many steps.
      if (long_run && spec.name == "gate_activation") values = {"sigmoid"};
      put(spec.name, values);
    }
    for (const TensorSpec& spec : layer_.tensors) {
      if (spec.role != Role::input || !spec.optional || spec.extra) continue;
      if (spec.content == Content::input_weight || spec.name == layer_.stream_state)
        put(spec.name, {"absent"});
      // A fault in the handling of a tensor needs it present, so it is only left out where cases are many.
      put(spec.name, cost == Cost::little ? std::vector<std::string>{"random", "random", "random", "absent"}
                                          : std::vector<std::string>{"random"});
    }
    put("wanted", cost == Cost::little
                      ? std::vector<std::string>{"default", "everything"}
                      : std::vector<std::string>{cost == Cost::most ? "inference" : "default"});
    put("upstream", {"all"});
    put("accumulate", {"false", "true"});
    return cycles;
  }

  void add(std::vector<CaseRequest> region, Cost cost) {
    if (quick_ && cost == Cost::most) return;
    random_.shuffle(region);
    if (quick_) region.resize(1);
    const bool long_run =
        layer_.recurrent && std::any_of(region.begin(), region.end(), [](const CaseRequest& request) {
          return *std::max_element(request.lengths.begin(), request.lengths.end()) > kLongestRestless;
        });
    std::map<std::string, ShuffledCycle> cycles = cycles_for(cost, long_run);
    ShuffledCycle threads({"1", "2", "3", "4", "8", "16"});
    // Fast paths are mostly for the default functions.
    ShuffledCycle functions({"default", "default", "any"});
    for (CaseRequest& request : region) {
      if (functions.next(random_) == "default" || cost == Cost::most)
        prefer_default_activations(layer_, request);
      for (auto& [family, cycle] : cycles) request.classes.emplace(family, cycle.next(random_));
      request.threads =
          cost == Cost::little ? std::stoi(threads.next(random_)) : random_.pick<int>({2, 3, 4, 8});
      request.contractive = long_run;
      // Sparse weights keep wide bounds tight. A further call needs no judging if it gives the same bits.
      if (layer_.recurrent && cost != Cost::little) request.classes.emplace("data", "sparse");
      if (cost != Cost::most) request.property = name_of(Claim::inference);
      all_.push_back(std::move(request));
    }
  }

  const Layer& layer_;
  bool quick_;
  Random& random_;
  std::vector<CaseRequest> all_;
};

}  // namespace

std::vector<CaseRequest> size_sweep(const Layer& layer, bool quick, Random& random) {
  return Sweep(layer, quick, random).run();
}

}  // namespace seqparity::fuzz
