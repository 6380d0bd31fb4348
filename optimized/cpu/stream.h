#pragma once

#include <memory>
#include <span>
#include <vector>

#include "../../core/layers.h"

namespace seqparity::cpu {

/// One sequence through a recurrent layer or a stack, as its steps arrive. T is float or double. The results
/// have the bits of cpu::kernels(), however the sequence is cut into calls.
///
///     cpu::Stream<float> stream(lstm);
///     const std::span<const float> hidden = stream.step(frame);
///
/// Only the constructors and stack() allocate. The other functions take no lock and make no system call, and
/// throw Error only on a wrong size or an overlap, before they change anything. One thread may use a stream
/// at a time.
template <class T>
class Stream {
 public:
  /// Copies the layer's weights, biases, peepholes and attributes, and its initial states, which are absent
  /// or one row. Its input, offsets and outputs are ignored. Throws Error as forward() does, and on
  /// `reverse`.
  explicit Stream(const Gru<T>& layer);
  explicit Stream(const Lstm<T>& layer);
  explicit Stream(const Rnn<T>& layer);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  /// Feeds this stream's output to another, whose layers it takes over. Throws Error if the widths differ.
  void stack(Stream above);

  Index input_width() const;
  Index output_width() const;

  /// Takes input_width() values, and gives the top layer's new hidden row, which lasts until the next call.
  std::span<const T> step(std::span<const T> input);
  /// A step for each row, which is faster than one by one. `output` gets the hidden rows. It may be the very
  /// memory of `input` if it is as wide, but must not overlap it otherwise.
  void steps(Matrix<const T> input, Matrix<T> output);

  /// Returns to the initial states.
  void reset();
  /// The state is each layer's hidden row, and then an LSTM's cell, from the lowest layer up.
  Index state_size() const;
  void save(std::span<T> state) const;
  void restore(std::span<const T> state);

 private:
  class Layer;

  const Layer& top() const;

  std::vector<std::unique_ptr<Layer>> layers_;
};

}  // namespace seqparity::cpu
