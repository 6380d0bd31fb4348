#include <cudnn.h>

#include <algorithm>
#include <array>
#include <optional>

#include "contender.h"
#include "core/sequence_to_batch.h"
#include "core/text.h"

namespace seqparity::bench {
namespace {

void check(cudnnStatus_t status, std::string_view doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(text("cuDNN failed while ", doing, ": ", cudnnGetErrorString(status)));
}

template <class Object>
std::shared_ptr<Object> create(cudnnStatus_t (*make)(Object**), cudnnStatus_t (*destroy)(Object*)) {
  Object* object = nullptr;
  check(make(&object), "creating an object");
  return {object, destroy};
}

class Cudnn final : public Contender {
 public:
  Cudnn(const gpu::StreamLease& stream, const Problem& problem, cudnnRNNAlgo_t algorithm)
      : problem_(problem),
        layout_(sequence_to_batch(problem.offsets)),
        lengths_(stream, sorted_lengths()),
        x_(stream, packed(problem.input, 1)),
        dx_(stream, problem.input.size()),
        y_(stream, problem.upstream.size()),
        dy_(stream, packed(problem.upstream, problem.width)) {
    check(cudnnSetStream(handle_.get(), *stream), "setting the stream");
    describe(algorithm);

    std::size_t weight_bytes = 0;
    check(cudnnGetRNNWeightSpaceSize(handle_.get(), rnn_.get(), &weight_bytes), "sizing the weights");
    weights_.emplace(stream, weight_bytes / sizeof(float));
    d_weights_.emplace(stream, weight_bytes / sizeof(float));
    set_weights();

    std::size_t work_bytes = 0;
    std::size_t reserve_bytes = 0;
    for (const cudnnForwardMode_t mode : {CUDNN_FWD_MODE_INFERENCE, CUDNN_FWD_MODE_TRAINING}) {
      std::size_t bytes = 0;
      check(cudnnGetRNNTempSpaceSizes(handle_.get(), rnn_.get(), mode, x_rows_.get(), &bytes, &reserve_bytes),
            "sizing the workspace");
      work_bytes = std::max(work_bytes, bytes);
    }
    work_.emplace(stream, work_bytes);
    reserve_.emplace(stream, reserve_bytes);
  }

  void enqueue(bool training) override {
    check(cudnnRNNForward(
              handle_.get(), rnn_.get(), training ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE,
              lengths_.data(), x_rows_.get(), x_.data(), y_rows_.get(), y_.data(), state_.get(), nullptr,
              nullptr, state_.get(), nullptr, nullptr, weights_->bytes(), weights_->data(), work_->bytes(),
              work_->data(), training ? reserve_->bytes() : 0, training ? reserve_->data() : nullptr),
          "running forward");
    if (!training) return;
    check(cudnnRNNBackwardData_v8(handle_.get(), rnn_.get(), lengths_.data(), y_rows_.get(), y_.data(),
                                  dy_.data(), x_rows_.get(), dx_.data(), state_.get(), nullptr, nullptr,
                                  nullptr, state_.get(), nullptr, nullptr, nullptr, weights_->bytes(),
                                  weights_->data(), work_->bytes(), work_->data(), reserve_->bytes(),
                                  reserve_->data()),
          "running backward");
    d_weights_->clear();  // cuDNN can only add to them.
    check(cudnnRNNBackwardWeights_v8(handle_.get(), rnn_.get(), CUDNN_WGRAD_MODE_ADD, lengths_.data(),
                                     x_rows_.get(), x_.data(), state_.get(), nullptr, y_rows_.get(),
                                     y_.data(), d_weights_->bytes(), d_weights_->data(), work_->bytes(),
                                     work_->data(), reserve_->bytes(), reserve_->data()),
          "summing the weight gradients");
  }

  std::vector<float> hidden() override {
    const std::vector<float> by_step = y_.get();
    const Index width = problem_.width;
    std::vector<float> rows(by_step.size());
    for (Index i = 0; i < problem_.rows(); ++i) {
      std::copy_n(&by_step[i * width], width, &rows[layout_.batch_rows[i] * width]);
    }
    return rows;
  }

  std::vector<float> weight_gradient() override {
    const std::vector<float> space = d_weights_->get();
    std::vector<float> gradient(problem_.weight.size());
    for_recurrent_weights([&](Index ours, Index theirs) { gradient[ours] = space.at(theirs); });
    return gradient;
  }

 private:
  std::vector<int> sorted_lengths() const {
    std::vector<int> lengths;
    lengths.reserve(layout_.batch_order.size());
    for (const Index s : layout_.batch_order) {
      lengths.push_back(static_cast<int>(problem_.offsets[s + 1] - problem_.offsets[s]));
    }
    return lengths;
  }

  std::vector<float> packed(const std::vector<float>& rows, Index width) const {
    std::vector<float> by_step(rows.size());
    for (Index i = 0; i < problem_.rows(); ++i) {
      std::copy_n(&rows[layout_.batch_rows[i] * width], width, &by_step[i * width]);
    }
    return by_step;
  }

  void describe(cudnnRNNAlgo_t algorithm) {
    const std::vector<int> lengths = sorted_lengths();
    const int width = static_cast<int>(problem_.width);
    const int batch = static_cast<int>(lengths.size());
    check(cudnnSetDropoutDescriptor(dropout_.get(), handle_.get(), 0, nullptr, 0, 0), "turning dropout off");
    // CUDNN_FMA_MATH turns TF32 off.
    check(cudnnSetRNNDescriptor_v8(rnn_.get(), algorithm, problem_.is_lstm ? CUDNN_LSTM : CUDNN_GRU,
                                   CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
                                   CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH, 1, width, width, 1,
                                   dropout_.get(), CUDNN_RNN_PADDED_IO_DISABLED),
          "describing the layer");
    for (const auto& [rows, columns] : {std::pair(x_rows_.get(), 1), std::pair(y_rows_.get(), width)}) {
      check(cudnnSetRNNDataDescriptor(rows, CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                                      lengths.front(), batch, columns, lengths.data(), nullptr),
            "describing the sequences");
    }
    const std::array shape = {1, batch, width};
    const std::array strides = {batch * width, width, 1};
    check(cudnnSetTensorNdDescriptor(state_.get(), CUDNN_DATA_FLOAT, 3, shape.data(), strides.data()),
          "describing the state");
  }

  /// Where the matrix of one of our gates starts in the weight space. cuDNN's gates are r, u, c and i, f, g,
  /// o.
  Index matrix_start(Index gate, bool recurrent) const {
    const int theirs = (problem_.is_lstm ? std::array{2, 0, 1, 3} : std::array{1, 0, 2, 0}).at(gate);
    const auto matrix_shape = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    const auto bias_shape = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    void* matrix = nullptr;
    void* bias = nullptr;
    check(cudnnGetRNNWeightParams(handle_.get(), rnn_.get(), 0, weights_->bytes(), weights_->data(),
                                  theirs + static_cast<int>(recurrent ? problem_.gates() : 0),
                                  matrix_shape.get(), &matrix, bias_shape.get(), &bias),
          "finding a weight");
    return static_cast<float*>(matrix) - weights_->data();
  }

  /// Calls visit(our index, cuDNN's index). Its matrices have a row for each output.
  template <class Visit>
  void for_recurrent_weights(const Visit& visit) const {
    const Index width = problem_.width;
    for (Index gate = 0; gate < problem_.gates(); ++gate) {
      const Index start = matrix_start(gate, true);
      for (Index i = 0; i < width * width; ++i)
        visit(problem_.weight_index(gate, i % width, i / width), start + i);
    }
  }

  void set_weights() {
    std::vector<float> space(weights_->bytes() / sizeof(float));
    for (Index gate = 0; gate < problem_.gates(); ++gate) {
      std::copy_n(&problem_.input_weight[gate * problem_.width], problem_.width,
                  &space.at(matrix_start(gate, false)));
    }
    for_recurrent_weights([&](Index ours, Index theirs) { space.at(theirs) = problem_.weight[ours]; });
    weights_->set(space);
  }

  const Problem& problem_;
  BatchLayout layout_;
  Array<int> lengths_;
  Array<float> x_, dx_, y_, dy_;
  std::optional<Array<float>> weights_, d_weights_;
  std::optional<Array<std::byte>> work_, reserve_;

  std::shared_ptr<cudnnContext> handle_ = create(cudnnCreate, cudnnDestroy);
  std::shared_ptr<cudnnDropoutStruct> dropout_ =
      create(cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor);
  std::shared_ptr<cudnnRNNStruct> rnn_ = create(cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor);
  std::shared_ptr<cudnnRNNDataStruct> x_rows_ =
      create(cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor);
  std::shared_ptr<cudnnRNNDataStruct> y_rows_ =
      create(cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor);
  std::shared_ptr<cudnnTensorStruct> state_ =
      create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
};

}  // namespace

std::unique_ptr<Contender> cudnn(const gpu::StreamLease& stream, const Problem& problem,
                                 CudnnAlgorithm algorithm) {
  constexpr std::array kAlgorithms = {CUDNN_RNN_ALGO_STANDARD, CUDNN_RNN_ALGO_PERSIST_STATIC,
                                      CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H};
  return std::make_unique<Cudnn>(stream, problem, kAlgorithms.at(static_cast<std::size_t>(algorithm)));
}

std::string cudnn_version() { return std::to_string(cudnnGetVersion()); }

}  // namespace seqparity::bench
