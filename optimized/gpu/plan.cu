#include "optimized/gpu/plan.cuh"

namespace seqparity::gpu {
namespace {

template <class T>
struct PackWeights {
  Plan<T> plan;
  Operand<T> blocks[4];
  T* packed;

  SEQPARITY_DEVICE void operator()(Index line, Index j) const {
    const Index block = line / plan.pitch;
    const Index k = line % plan.pitch;
    const Operand<T>& from = blocks[block];
    const bool inside = k < plan.width && j < plan.width;
    packed[plan.block(block) - plan.weights + k * plan.depth_stride() + j] =
        inside ? from.data[plan.backward ? j * from.stride + k : k * from.stride + j] : neutral<T>();
  }
};

const Rank* upload_ranks(Queue& queue, Offsets offsets, bool reverse) {
  sequence_to_batch(offsets, reverse, queue.layout);
  queue.ranks.clear();
  for (const Index s : queue.layout.batch_order) {
    queue.ranks.insert(queue.ranks.end(),
                       {s, reverse ? offsets[s + 1] - 1 : offsets[s], offsets[s + 1] - offsets[s]});
  }
  static_assert(sizeof(Rank) == 3 * sizeof(Index));
  return reinterpret_cast<const Rank*>(queue.upload(queue.ranks));
}

}  // namespace

template <class T>
Plan<T> make_plan(Queue& queue, const Outline& outline, Offsets offsets, bool reverse,
                  std::initializer_list<Matrix<const T>> weights) {
  const Index width = weights.begin()->rows();
  const Index pitch = round_up(width, 4);
  const Rank* ranks = upload_ranks(queue, offsets, reverse);
  T* packed = queue.scratch<T>(outline.blocks * pitch * pitch);
  PackWeights<T> pack{
      {outline, ranks, offsets.size() - 1, reverse ? -1 : 1, width, pitch, packed}, {}, packed};
  int block = 0;
  for (const Matrix<const T>& matrix : weights) {
    for (Index first = 0; first < matrix.columns(); first += width) {
      pack.blocks[block++] = {matrix.data() + first, matrix.columns()};
    }
  }
  for_each(queue.stream(), outline.blocks * pitch, pitch, pack);
  return pack.plan;
}

template Plan<float> make_plan(Queue&, const Outline&, Offsets, bool,
                               std::initializer_list<Matrix<const float>>);
template Plan<double> make_plan(Queue&, const Outline&, Offsets, bool,
                                std::initializer_list<Matrix<const double>>);

}  // namespace seqparity::gpu
