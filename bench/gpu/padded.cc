#include <algorithm>

#include "contender.h"

namespace seqparity::bench {
namespace {

class Padded final : public Contender {
 public:
  Padded(const Problem& problem, const std::function<std::unique_ptr<Contender>(const Problem&)>& make)
      : problem_(problem) {
    const std::vector<Index>& offsets = problem.offsets;
    const Index sequences = std::ssize(offsets) - 1;
    Index longest = 0;
    for (Index s = 0; s < sequences; ++s) longest = std::max(longest, offsets[s + 1] - offsets[s]);
    for (Index s = 0; s < sequences; ++s) {
      problem_.offsets[s + 1] = (s + 1) * longest;
      for (Index step = 0; step < offsets[s + 1] - offsets[s]; ++step)
        real_rows_.push_back(s * longest + step);
    }
    problem_.input = with_padding(problem.input, 1);
    problem_.upstream = with_padding(problem.upstream, problem.width);
    contender_ = make(problem_);
  }

  void enqueue(bool training) override { contender_->enqueue(training); }

  std::vector<float> hidden() override {
    const std::vector<float> all = contender_->hidden();
    const Index width = problem_.width;
    std::vector<float> rows(real_rows_.size() * width);
    for (Index i = 0; i < std::ssize(real_rows_); ++i)
      std::copy_n(&all[real_rows_[i] * width], width, &rows[i * width]);
    return rows;
  }

  /// No gradient flows through the steps after a sequence's end, so they add nothing.
  std::vector<float> weight_gradient() override { return contender_->weight_gradient(); }

 private:
  std::vector<float> with_padding(const std::vector<float>& rows, Index width) const {
    std::vector<float> all(problem_.rows() * width);
    for (Index i = 0; i < std::ssize(real_rows_); ++i)
      std::copy_n(&rows[i * width], width, &all[real_rows_[i] * width]);
    return all;
  }

  Problem problem_;
  std::vector<Index> real_rows_;  ///< Where each row of the ragged batch is in the padded one.
  std::unique_ptr<Contender> contender_;
};

}  // namespace

std::unique_ptr<Contender> padded(const Problem& problem,
                                  const std::function<std::unique_ptr<Contender>(const Problem&)>& make) {
  return std::make_unique<Padded>(problem, make);
}

}  // namespace seqparity::bench
