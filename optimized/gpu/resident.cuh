#pragma once

#include <algorithm>

#include "optimized/common/scalar.h"
#include "optimized/gpu/plan.cuh"

// A whole recurrence in one launch. A block owns a group of sequences for all their steps, so blocks never
// wait for each other. The scratch and as much of the weights as fits stay in shared memory.

namespace seqparity::gpu {

inline constexpr int kResidentThreads = 512;
inline constexpr int kLargeGroup = 4;

template <class T, class Program>
struct Resident {
  Plan<T> plan;
  Program program;
  int group;  ///< 1 or kLargeGroup sequences.
  int depth;  ///< How many rows of each block of the weights are in shared memory; a multiple of 4.
};

/// Continues one column's chain for each of kRows sequences.
template <int kRows, class T>
SEQPARITY_DEVICE void extend_chains(T (&sums)[kRows], const T* left, int left_stride, const T* weights,
                                    int weight_stride, int begin, int end) {
#pragma unroll 4
  for (int k = begin; k < end; k += 4) {
    const Quad<T> factors = gather_chains(weights + k * weight_stride, weight_stride, 4);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Quad<T> values = quad_at(left + row * left_stride + k);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[row] = common::mul_add(values.at[i], factors.at[i], sums[row]);
    }
  }
}

/// The parts of a block's shared memory.
template <class T>
struct ResidentMemory {
  T* weights;  ///< [block][depth][pitch]
  T* scratch;  ///< [sequence][slot][pitch]
  T* chains;   ///< [sequence][block][pitch]
  Rank* ranks;

  static std::size_t bytes(const Plan<T>& plan, Index group, Index depth) {
    return sizeof(T) * plan.pitch * (plan.blocks * depth + group * (plan.slots + plan.blocks)) +
           sizeof(Rank) * group;
  }

  SEQPARITY_DEVICE ResidentMemory(const Plan<T>& plan, int group, int depth)
      : weights(shared_memory<T>()),
        scratch(weights + plan.blocks * depth * plan.pitch),
        chains(scratch + group * plan.row_size()),
        ranks(reinterpret_cast<Rank*>(chains + group * plan.blocks * plan.pitch)) {}
};

template <int kRows, class T>
SEQPARITY_DEVICE void multiply_group(const Plan<T>& plan, const ResidentMemory<T>& memory, int depth,
                                     const Phase& phase, Index step) {
  const int width = static_cast<int>(plan.width);
  const int pitch = static_cast<int>(plan.pitch);
  const int row_size = plan.slots * pitch;
  for (int item = threadIdx.x; item < phase.chains * width; item += blockDim.x) {
    const int chain = item / width;
    const int column = item % width;
    const int block = phase.first_block + chain;
    const T* left = memory.scratch + plan.operand(phase, step, chain);
    T sums[kRows] = {};
    extend_chains(sums, left, row_size, memory.weights + block * depth * pitch + column, pitch, 0, depth);
    extend_chains(sums, left, row_size, plan.block(block) + column, static_cast<int>(plan.depth_stride()),
                  depth, pitch);
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      memory.chains[(row * plan.blocks + chain) * pitch + column] = sums[row];
  }
}

template <class T, class Program>
__global__ void __launch_bounds__(kResidentThreads, 1)
    resident_kernel(const Resident<T, Program> __grid_constant__ job) {
  const Plan<T>& plan = job.plan;
  const ResidentMemory<T> memory(plan, job.group, job.depth);
  const int thread = threadIdx.x;
  const int threads = blockDim.x;
  const int width = static_cast<int>(plan.width);
  const int pitch = static_cast<int>(plan.pitch);

  for (int block = 0; block < plan.blocks; ++block) {
    auto* to = reinterpret_cast<Quad<T>*>(memory.weights + block * job.depth * pitch);
#pragma unroll 4
    for (int i = 4 * thread; i < job.depth * pitch; i += 4 * threads) {
      to[i / 4] = quad_at(plan.block(block) + i / pitch * plan.depth_stride() + i % pitch);
    }
  }
  for (int i = thread; i < job.group * plan.row_size(); i += threads) memory.scratch[i] = 0;

  for (Index first = Index{blockIdx.x} * job.group; first < plan.sequences;
       first += Index{gridDim.x} * job.group) {
    const int count = static_cast<int>(smaller(job.group, plan.sequences - first));
    const auto lane = [&](int item) {
      const int row = item / width;
      return plan.lane(memory.ranks[row], first + row, item % width, memory.scratch + row * plan.row_size());
    };
    __syncthreads();  // Nobody still works on the last group.
    if (thread < count) memory.ranks[thread] = plan.ranks[first + thread];
    __syncthreads();
    for (int item = thread; item < count * width; item += threads) job.program.start(lane(item));

    const Index steps = memory.ranks[0].length;
    for (Index done = 0; done < steps; ++done) {
      const Index step = plan.backward ? steps - 1 - done : done;
      int live = count;
      while (memory.ranks[live - 1].length <= step) --live;
      for (int index = 0; index < plan.phase_count; ++index) {
        const Phase& phase = plan.phases[index];
        __syncthreads();  // Every column of the operand is written.
        if (live == 1) {
          multiply_group<1>(plan, memory, job.depth, phase, step);
        } else {
          multiply_group<kLargeGroup>(plan, memory, job.depth, phase, step);
        }
        __syncthreads();
        for (int item = thread; item < live * width; item += threads) {
          const T* chains = memory.chains + item / width * plan.blocks * pitch + item % width;
          job.program.finish(lane(item), step, index, gather_chains(chains, pitch, phase.chains));
        }
      }
    }
  }
}

/// Does nothing and returns false unless at least half of the weights fit. Every block reads the rest from
/// the L2 cache at every step.
template <class T, class Program>
bool run_resident(Queue& queue, const Plan<T>& plan, const Program& program) {
  const Limits& limits = queue.limits();
  // Sequences share a block, and so each read of a weight, only once there are more than the device runs.
  const int group = plan.sequences > 2 * limits.multiprocessors ? kLargeGroup : 1;
  const auto bytes = [&](Index depth) { return ResidentMemory<T>::bytes(plan, group, depth); };
  if (bytes(round_up(plan.pitch / 2, 4)) > limits.shared_bytes) return false;
  Index depth = plan.pitch;
  while (bytes(depth) > limits.shared_bytes) depth -= 4;

  const auto kernel = resident_kernel<T, Program>;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(limits.shared_bytes)),
        "asking for shared memory");
  const Index side_by_side = std::min<Index>(limits.shared_bytes / bytes(depth), 16);
  launch(kernel,
         {queue.stream(), smaller(divide_up(plan.sequences, group), side_by_side * limits.multiprocessors),
          smaller(kResidentThreads, round_up(plan.blocks * plan.width, kWarp)), bytes(depth)},
         Resident<T, Program>{plan, program, group, static_cast<int>(depth)});
  return true;
}

}  // namespace seqparity::gpu
