// The inline PTX that only sm_90a has, or that only its kernels use. tests/emulator has a twin.
#pragma once

#include "common/ptx.cuh"

namespace sgo::ptx {

SGO_INLINE u32 shared_address(const void* pointer) {
  return u32(__cvta_generic_to_shared(pointer));
}

// A barrier in shared memory. A round ends when it has had its arrivals and its bulk copies.
class Barrier {
 public:
  SGO_INLINE void set_up(u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;" ::"r"(
                     shared_address(this)),
                 "r"(arrivals)
                 : "memory");
  }
  SGO_INLINE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  // Arrives once the copies that this thread has started are complete.
  SGO_INLINE void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(this))
                 : "memory");
  }
  // Starts a bulk copy of whole vectors from global memory, and arrives when that is complete.
  SGO_INLINE void arrive_with_copy(void* to, const void* from, u32 bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(shared_address(this))
        : "memory");
  }
  // Waits until a round with this parity has ended. A new barrier has had an odd one.
  SGO_INLINE void wait(u32 parity) {
    asm volatile(
        "{.reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
        "@!p bra AGAIN;}" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }

 private:
  u64 state;
};

// Like copy_or_clear, for the first `bytes` of a vector. The rest of it becomes zero.
SGO_INLINE void copy_part(u32* to, i32 index, const void* from, u32 bytes, i32 is_made) {
  asm volatile(SGO_IF "cp.async.cg.shared.global.L2::128B [%1], [%2], 16, %3;}" ::"r"(is_made),
               "r"(shared_address(to) + index * i32(sizeof(u32))), "l"(from), "r"(bytes)
               : "memory");
}

// A warpgroup is four neighbouring warps. One can give up registers for the others to take.
template <int kCount>
SGO_INLINE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
SGO_INLINE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

SGO_INLINE void wait_for_warpgroup(u32 group) {
  asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory");
}

// A right operand in shared memory. kLayout is its descriptor, but for the address.
template <u64 kLayout>
struct Matrix {
  u32 vector;  // its address over 16

  SGO_INLINE explicit Matrix(const void* first) : vector(shared_address(first) / 16) {}
  SGO_INLINE Matrix after(u32 bytes) const {
    Matrix other = *this;
    other.vector += bytes / 16;
    return other;
  }
  SGO_INLINE u64 descriptor() const { return kLayout >> 32 << 32 | (vector + u32(kLayout)); }
};

// The two steps are in vectors.
constexpr u64 matrix_layout(u64 to_other_half, u64 to_next_columns, bool is_swizzled) {
  return to_other_half << 16 | to_next_columns << 32 | u64(is_swizzled) << 62;
}

// By column: [column / 8][half of the depth][column % 8][16 bytes].
using SharedMatrix = Matrix<matrix_layout(8, 16, false)>;

// The depth of four products: [column][128 bytes], from a multiple of 1024. A column's vectors are
// in the order of `swizzled`, which the copies of a row and the products both find free of
// conflicts.
using SwizzledMatrix = Matrix<matrix_layout(1, 64, true)>;
SGO_INLINE u32 swizzled(u32 column, u32 vector) { return vector ^ column % 8; }

// For a matrix that no bulk copy has written, between its arrival and the products.
SGO_INLINE void show_to_products() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A warpgroup's products run while it goes on. It starts them in batches, and must leave their
// operands and sums alone until it has waited for them.
SGO_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
SGO_INLINE void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kLatest>
SGO_INLINE void wait_for_products_but() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLatest) : "memory");
}
// Keeps the compiler from moving the use of a sum before that wait, or the making of an operand
// into the batch.
SGO_INLINE void pin(u32& operand) { asm volatile("" : "+r"(operand)::"memory"); }
SGO_INLINE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

// sums[64 x 8n] += a[64 x 32 bytes] * b[32 bytes x 8n], in float16 or, for float, in TF32. Each
// warp has 16 rows of `a` and of the sums, as in Float16Pairs::mma and mma_tf32.
#define SGO_PRODUCT(n, columns, a_places, b_place)                                 \
  template <class T, class Right>                                                  \
  SGO_INLINE void start_product(float (&sums)[n][4], const u32(&a)[4], Right b) {  \
    if constexpr (sizeof(T) == 2)                                                  \
      SGO_START(n, #columns "k16.f32.f16.f16", a_places, b_place ", 1, 1, 1, 0;"); \
    else                                                                           \
      SGO_START(n, #columns "k8.f32.tf32.tf32", a_places, b_place ", 1, 1, 1;");   \
  }
#define SGO_START(n, kind, a_places, rest)                                                  \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" kind " {" SGO_PLACES_##n "}, {" a_places \
                                                                            "}, " rest      \
               : SGO_SUMS_##n                                                               \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.descriptor()))

#define SGO_SUMS(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define SGO_SUMS_4 SGO_SUMS(0), SGO_SUMS(1), SGO_SUMS(2), SGO_SUMS(3)
#define SGO_SUMS_7 SGO_SUMS_4, SGO_SUMS(4), SGO_SUMS(5), SGO_SUMS(6)
#define SGO_SUMS_8 SGO_SUMS_7, SGO_SUMS(7)
#define SGO_SUMS_11 SGO_SUMS_8, SGO_SUMS(8), SGO_SUMS(9), SGO_SUMS(10)
#define SGO_SUMS_13 SGO_SUMS_11, SGO_SUMS(11), SGO_SUMS(12)
#define SGO_SUMS_16 SGO_SUMS_13, SGO_SUMS(13), SGO_SUMS(14), SGO_SUMS(15)
#define SGO_PLACES_4 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define SGO_PLACES_7 SGO_PLACES_4 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27"
#define SGO_PLACES_8 SGO_PLACES_7 ", %28, %29, %30, %31"
#define SGO_PLACES_11 SGO_PLACES_8 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43"
#define SGO_PLACES_13 SGO_PLACES_11 ", %44, %45, %46, %47, %48, %49, %50, %51"
#define SGO_PLACES_16 SGO_PLACES_13 ", %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

SGO_PRODUCT(4, 32, "%16, %17, %18, %19", "%20")
SGO_PRODUCT(7, 56, "%28, %29, %30, %31", "%32")
SGO_PRODUCT(8, 64, "%32, %33, %34, %35", "%36")
SGO_PRODUCT(11, 88, "%44, %45, %46, %47", "%48")
SGO_PRODUCT(13, 104, "%52, %53, %54, %55", "%56")
SGO_PRODUCT(16, 128, "%64, %65, %66, %67", "%68")

}  // namespace sgo::ptx
