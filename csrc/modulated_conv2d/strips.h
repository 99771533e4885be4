// How sm_90a's upsampling and weight gradient share out an image.
//
// They walk down its strips, one after the other, a row at each step. A strip has the rows 0 to
// `height`, so a row of zeros parts it from the next.
#pragma once

#include "modulated_conv2d/tiles.h"

namespace sgo {

struct StripShares {
  Divisor count;
  i32 image_steps, block_steps;  // of the whole walk, and of each share but the last
};

}  // namespace sgo
