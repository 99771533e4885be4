// Reporting failures to the caller.
#pragma once

#include "api.h"

namespace sgo {

// Keeps the message for sgo_last_error, and returns kFailed.
Status fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

}  // namespace sgo
