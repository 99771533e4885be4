// Reporting failures to the caller.
#pragma once

#include "api.h"

namespace sgo {

// Keeps the message for sgo_last_error, and returns kFailed.
Status fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

template <class Call>
Status check_layout(const Call& call) {
  if (call.target.call_size == sizeof call) return kOk;
  return fail("the library and its Python package are of different versions; reinstall them");
}

}  // namespace sgo
