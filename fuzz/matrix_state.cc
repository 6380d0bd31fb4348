#include "fuzz/matrix_state.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/text.h"
#include "fuzz/classes.h"

namespace seqparity::fuzz {
namespace {

class MatrixStateFiller {
 public:
  MatrixStateFiller(const Case& subject, Random& random)
      : subject_(subject),
        random_(random),
        kind_(is_drawn_exact(subject) ? "exact" : subject.data),
        sizes_(validate(subject)),
        width_(sizes_[subject.layer->width_symbols().front()]),
        resets_(random.one_in(2)) {
    for (const Index length : lengths_of(subject)) longest_ = std::max(longest_, length);
    // Few enough that queries meet keys, and with both ends of the width.
    hot_ = {0, width_ - 1};
    for (int i = 0; i < 2; ++i) hot_.push_back(random.below(width_));
    for (Index j = 0; j < width_; ++j) common_.push_back(random.uniform(-1, 1));
  }

  void fill(const TensorSpec& spec, Tensor& tensor) {
    const std::vector<RowPlace> places = row_places(subject_, spec);
    const bool is_vectors = spec.role == Role::input && spec.content == Content::address;
    std::vector<double> values;
    for (Index row = 0; row < tensor.rows(); ++row) {
      const bool is_cleared = kind_ == "zero_rows" && random_.one_in(3);
      while (std::ssize(values) < (row + 1) * tensor.columns())
        is_vectors ? add_vector(values) : values.push_back(draw(spec, places[row].step));
      if (is_cleared) std::fill(values.end() - tensor.columns(), values.end(), 0);
    }
    for (Index at = 0; at < tensor.size(); ++at)
      tensor.set(at, spec.content == Content::state ? values[at] : round_to(subject_.dtype, values[at]));
  }

 private:
  /// Of length 1 unless the layer normalises it, since longer keys make the delta rule explode.
  void add_vector(std::vector<double>& values) {
    const bool normalises = subject_.attributes.normalize;
    std::vector<double> vector(width_);
    if (kind_ == "exact") {
      // So long that epsilon is lost beside its square.
      const double size = random_.sign() * (normalises ? 64 : 1);
      vector[random_.pick(hot_)] = size;
    } else {
      double squares = 0;
      for (Index j = 0; j < width_; ++j) {
        vector[j] =
            kind_ == "repeated_keys" ? common_[j] + random_.uniform(-0.05, 0.05) : random_.uniform(-1, 1);
        squares += vector[j] * vector[j];
      }
      const double length = kind_ == "small_keys" ? random_.uniform(0.0003, 0.003)
                            : normalises          ? random_.uniform(0.3, 4)
                                                  : random_.uniform(0.7, 1);
      for (double& element : vector) element *= length / std::sqrt(squares);
    }
    values.insert(values.end(), vector.begin(), vector.end());
  }

  double draw(const TensorSpec& spec, Index step) {
    if (spec.role == Role::gradient) return random_.uniform(-1, 1) / 256;
    if (spec.content == Content::log_decay) return log_decay(step);
    if (kind_ == "exact" && spec.role == Role::upstream) return exact_upstream(spec, step);
    if (kind_ == "exact")
      return random_.pick<double>(spec.content == Content::rate ? std::vector<double>{1, 1, 1, 1, 0}
                                                                : std::vector<double>{-3, -2, -1, 1, 2, 3});
    // The state comes from its start, or else from the first step, and all later steps add next to nothing.
    const bool is_faint = (kind_ == "faint_writes" || kind_ == "chunk_ends") && spec.role == Role::input &&
                          step >= 0 && (step > 0 || subject_.has_any("initial_state"));
    const double size = is_faint ? 1.0 / 512 : 1;
    if (spec.content == Content::rate)
      return size * random_.uniform(0.1, 1) + (kind_ == "large_beta" ? 0.9 : 0);
    if (kind_ == "special" && random_.one_in(12)) return std::numeric_limits<double>::quiet_NaN();
    return size * random_.uniform(-1, 1) * (kind_ == "huge" ? 1000 : 1);
  }

  /// Backward stays exact only while its sums over a chunk's steps and a state's columns are short. So few
  /// elements are live, and the state's gradient is as large as the output's after the usual scale.
  double exact_upstream(const TensorSpec& spec, Index step) {
    constexpr double kLiveInRow = 3;
    constexpr double kLiveInChunk = 64;
    const auto readers = static_cast<double>(std::min<Index>(longest_, 64) * sizes_['G']);
    const bool is_state = spec.content == Content::state;
    // Only the first steps still read the initial state.
    const double live = is_state || step < 4 ? kLiveInRow : std::min(kLiveInRow, kLiveInChunk / readers);
    if (random_.uniform(0, static_cast<double>(sizes_['V'])) >= live) return 0;
    return random_.sign() * (is_state ? 0.25 : 1);
  }

  double log_decay(Index step) {
    // Sums of these are exact, and their exponentials round to 1 and 0.
    if (kind_ == "exact") return resets_ && random_.one_in(12) ? -128 : 0;
    if (kind_ == "resets" && random_.one_in(12))
      return -random_.pick<double>({20, 60, 300, 2000}) * random_.uniform(0.7, 1);
    // The state lives on for several chunks, and still feels the decay at either end of each.
    if (kind_ == "chunk_ends") return (step + 1) % 16 < 2 ? -random_.uniform(0.1, 0.3) : 0;
    const bool is_slow = kind_ == "long_memory" || kind_ == "faint_writes";
    return -random_.uniform(0, is_slow ? 0.003 : kind_ == "fast_decay" ? 12 : 0.4);
  }

  const Case& subject_;
  Random& random_;
  std::string kind_;
  Sizes sizes_;
  Index width_;
  Index longest_ = 1;
  bool resets_;
  std::vector<Index> hot_;      ///< Where a one-hot vector may have its one.
  std::vector<double> common_;  ///< What repeated keys are close to.
};

}  // namespace

const std::vector<std::string>& matrix_state_kinds() {
  static const std::vector<std::string> kinds = {"ordinary",   "exact",         "long_memory",  "fast_decay",
                                                 "resets",     "repeated_keys", "faint_writes", "chunk_ends",
                                                 "small_keys", "large_beta",    "zero_rows"};
  return kinds;
}

bool is_drawn_exact(const Case& subject) {
  return subject.data == "exact" || subject.data == "one_live_column" ||
         (subject.data == "sparse" && size_of(subject.dtype) == 2);
}

bool has_vanishing_gradient(const Case& subject) {
  if (!subject.wants_backward()) return false;
  if (subject.attributes.normalize && validate(subject)[subject.layer->width_symbols().front()] == 1)
    return true;
  const Lengths lengths = lengths_of(subject);
  const Tensor* state = subject.find("initial_state");
  return subject.has_any("decay") && (state == nullptr || *state == Tensor(state->dtype(), state->shape())) &&
         std::all_of(lengths.begin(), lengths.end(), [](Index length) { return length <= 1; });
}

void fill_matrix_state_values(Case& subject, Random& random) {
  MatrixStateFiller filler(subject, random);
  for (Tensors* tensors : {&subject.tensors, &subject.initial}) {
    for (auto& [name, tensor] : *tensors) {
      if (const TensorSpec& spec = subject.layer->tensor(name); !spec.integer()) filler.fill(spec, tensor);
    }
  }
}

}  // namespace seqparity::fuzz
