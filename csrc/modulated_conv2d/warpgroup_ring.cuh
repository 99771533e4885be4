// A ring of stages in shared memory, which one warpgroup fills and the others multiply.
#pragma once

#include "common/hopper.cuh"
#include "modulated_conv2d/tile_products.cuh"
#include "modulated_conv2d/warpgroup_tiles.h"

namespace sgo {

// A place in a ring of kCount stages, and the parity of the laps before it.
template <int kCount>
struct RingPlace {
  u32 stage = 0, parity = 0;

  SGO_INLINE void advance() {
    if (++stage == kCount) stage = 0, parity ^= 1;
  }
};

// The block's last warpgroup runs `feed`, and gives its spare registers to the others, which run
// `multiply`. A stage is filled when each thread that feeds has arrived, and kBulkCopies have.
template <class G, int kBulkCopies, class Shared, class Feed, class Multiply>
SGO_INLINE void run_ring(Shared& shared, i32 group, Feed feed, Multiply multiply) {
  if (threadIdx.x < G::kStages) {
    shared.filled[threadIdx.x].set_up(kGroupThreads + kBulkCopies);
    shared.emptied[threadIdx.x].set_up(G::kGroups * kGroupThreads);
  }
  __syncthreads();
  if (group == G::kGroups) {
    ptx::shrink_registers<G::kCopyingRegisters>();
    feed();
  } else {
    ptx::grow_registers<G::kMultiplyingRegisters>();
    multiply();
  }
}

}  // namespace sgo
