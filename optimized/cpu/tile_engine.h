#pragma once

#include "optimized/cpu/engine.h"

namespace seqparity::optimized {

/// The engine of the `cpu` backend: register tiles over packed weights, with every sum in one fixed order.
template <class T>
class TileEngine : public Engine<T> {
 public:
  Index least_group_rows(Index weight_bytes) const override {
    return weight_bytes > kCachedWeightBytes ? 16 : 1;
  }
  void plan(Offsets offsets, Index groups, Index width, Timetable& timetable) const override;
  Factor<T> prepare(Factor<T> factor, Workspace& workspace, int threads) const override;
  void multiply(const Product<T>& product) const override { routines<T>().multiply(product); }
  void add(const BatchSum<T>& sum, Workspace& workspace, int threads) const override;

  static Index packed_size(const Factor<T>& factor);
  static Factor<T> packed_into(Factor<T> factor, T* memory, int threads);
};

extern template class TileEngine<float>;
extern template class TileEngine<double>;

}  // namespace seqparity::optimized
