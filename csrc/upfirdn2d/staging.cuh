// Storing 16-bit results whose rows do not start on a cache sector.
#pragma once

#include "common/memory.cuh"
#include "upfirdn2d/params.h"

namespace sgo {

// Such rows make many partial writes, which halve the bandwidth.
// Then a block takes whole rows of a contiguous result, gathers them in shared memory, and copies
// them out as one aligned run.
template <class T>
class Staging {
  static constexpr int kLanes = kStagingVectorBytes / sizeof(T);
  using Packet = Vector<T, kLanes>;

 public:
  SGO_INLINE explicit Staging(const Upfirdn2dParams& p) : p_(p), begin_(start_of(blockIdx.x)) {}

  // The place in shared memory of an element of the result that this block computes.
  SGO_INLINE T* place_of(const T* element) const {
    return &ptx::shared_memory<T>() + i32(element - aligned_begin());
  }

  SGO_INLINE void copy_out() const {
    __syncthreads();
    T* const out = aligned_begin();
    const T* const staged = &ptx::shared_memory<T>();
    const i32 head = i32(begin_ - out), end = i32(start_of(blockIdx.x + 1) - out);
    const i32 first = min(round_up(head, kLanes), end), last = max(end / kLanes * kLanes, first);
    for (i32 i = first + threadIdx.x * kLanes; i < last; i += blockDim.x * kLanes)
      store(reinterpret_cast<Packet*>(out + i), *reinterpret_cast<const Packet*>(staged + i));
    const i32 before = head + threadIdx.x, after = last + threadIdx.x;
    if (before < first) out[before] = staged[before];
    if (after < end) out[after] = staged[after];
  }

 private:
  SGO_INLINE T* start_of(u32 block) const {
    const Tensor& y = p_.call.y;
    const Place at = locate(min(block * p_.busy_threads, u32(p_.tiling.count)), p_.tiling);
    const i64 plane = i64(at.image) * u32(y.channels) + at.channel;
    return reinterpret_cast<T*>(y.data) +
           (plane * y.height + max(p_.origin_y + at.row * p_.tile_height, 0)) * y.width;
  }
  SGO_INLINE T* aligned_begin() const {
    return begin_ - reinterpret_cast<u64>(begin_) % kStagingVectorBytes / sizeof(T);
  }

  const Upfirdn2dParams& p_;
  T* const begin_;
};

}  // namespace sgo
