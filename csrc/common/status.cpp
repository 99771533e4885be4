#include "common/status.h"

#include <stdarg.h>
#include <stdio.h>

namespace sgo {

static thread_local char message[256];

Status fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return kFailed;
}

}  // namespace sgo

const char* sgo_last_error() { return sgo::message; }
