/* A stand-in for NVIDIA's driver library (libcuda.so.1, nvcuda.dll), for tests without a GPU.
 *
 * It runs no kernel. It refuses what the real driver refuses (a call before cuInit or with the
 * wrong context current, an image that does not fit the GPU or the driver, a kernel that the image
 * lacks, a launch beyond the limits) and logs the rest. Tests steer it through the standin_
 * functions, which standin.py wraps.
 */
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define API __declspec(dllexport)
#else
#define API __attribute__((visibility("default")))
#endif

// clang-format off
#define ERRORS(X) \
  X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) X(NO_DEVICE, 100) \
  X(INVALID_DEVICE, 101) X(INVALID_IMAGE, 200) X(INVALID_CONTEXT, 201) X(NO_BINARY_FOR_GPU, 209) \
  X(UNSUPPORTED_PTX_VERSION, 222) X(INVALID_HANDLE, 400) X(NOT_FOUND, 500) X(ILLEGAL_ADDRESS, 700) \
  X(LAUNCH_OUT_OF_RESOURCES, 701) X(SYSTEM_DRIVER_MISMATCH, 803) X(STREAM_CAPTURE_UNSUPPORTED, 900)
// clang-format on
#define AS_ENUM(name, code) name = code,
enum { SUCCESS, ERRORS(AS_ENUM) };
enum { MOST_DEVICES = 32, CAPTURE_RELAXED = 2, MOST_THREADS = 1024, DEFAULT_SHARED = 48 << 10 };

typedef struct {
  int sm, device;
  unsigned long long id;
} Context;
typedef struct {
  unsigned long long context;
  int is_ptx;
  size_t size;
  char image[];
} Module;
typedef struct {
  Module* module;
  int most_shared;
  char name[256];
} Function;

static Context contexts[MOST_DEVICES]; /* the primary ones */
static Context other_context;          /* such as a green one */
static int device_count, driver_version, initialised, capturing, failing_code;
static char failing_call[64], events[1 << 23];
static size_t events_used;
static atomic_flag events_lock = ATOMIC_FLAG_INIT;
static _Thread_local Context* current;
static _Thread_local int capture_mode;

#define REQUIRE(condition, error)   \
  do {                              \
    if (!(condition)) return error; \
  } while (0)
#define MAY_FAIL() REQUIRE(strcmp(failing_call, __func__) != 0, failing_code)
#define ENTER()                            \
  do {                                     \
    MAY_FAIL();                            \
    REQUIRE(initialised, NOT_INITIALIZED); \
  } while (0)
#define REQUIRE_DEVICE(device) REQUIRE(device >= 0 && device < device_count, INVALID_DEVICE)

static int note(const char* format, ...) {
  va_list values;
  va_start(values, format);
  while (atomic_flag_test_and_set(&events_lock)) {
  }
  if (sizeof events - events_used < 1024) abort();
  events_used += vsnprintf(events + events_used, 1024, format, values);
  atomic_flag_clear(&events_lock);
  va_end(values);
  return SUCCESS;
}

API void standin_configure(int version, int count, const int* sms) {
  driver_version = version;
  device_count = count < MOST_DEVICES ? count : MOST_DEVICES;
  for (int i = 0; i < device_count; i++) contexts[i] = (Context){sms[i], i, i + 1};
}

API void standin_fail(const char* call, int code) {
  snprintf(failing_call, sizeof failing_call, "%s", call);
  failing_code = code;
}

API void standin_capture(int on) { capturing = on; }
API int standin_capture_mode(void) { return capture_mode; }
API int standin_current(void) { return current ? current->device : -1; }
API void standin_make_current(int device) { current = device < 0 ? NULL : contexts + device; }
API int standin_is_primary(void) { return current != &other_context; }
/* Each new one gets the address of the one before, which is thereby destroyed. */
API void standin_enter_new_context(int device) {
  static unsigned long long last_id = MOST_DEVICES;
  other_context = (Context){contexts[device].sm, device, ++last_id};
  current = &other_context;
}
API const char* standin_events(void) { return events; } /* one JSON object a line */

API int cuInit(unsigned flags) {
  MAY_FAIL();
  REQUIRE(flags == 0, INVALID_VALUE);
  REQUIRE(device_count, NO_DEVICE);
  initialised = 1;
  return note("{\"call\":\"init\"}\n");
}

API int cuDriverGetVersion(int* version) {
  MAY_FAIL();
  *version = driver_version;
  return SUCCESS;
}

API int cuGetErrorName(int error, const char** text) {
#define AS_CASE(name, code)      \
  case code:                     \
    *text = "CUDA_ERROR_" #name; \
    return SUCCESS;
  switch (error) { ERRORS(AS_CASE) }
  *text = NULL;
  return INVALID_VALUE;
}

API int cuDeviceGetCount(int* count) {
  ENTER();
  *count = device_count;
  return SUCCESS;
}

API int cuDeviceGet(int* device, int ordinal) {
  ENTER();
  REQUIRE_DEVICE(ordinal);
  *device = ordinal;
  return SUCCESS;
}

API int cuDeviceGetName(char* name, int size, int device) {
  ENTER();
  REQUIRE_DEVICE(device);
  snprintf(name, size, "Stand-in GPU %d", device);
  return SUCCESS;
}

/* Shared memory, as the CUDA programming guide lists it for each generation. */
static int multiprocessor_shared(int sm) {
  if (sm < 80) return (sm == 52 || sm == 61 || sm == 70 || sm == 72 ? 96 : 64) << 10;
  return (sm == 80 || sm == 87 ? 164 : sm >= 90 && sm < 120 ? 228 : 100) << 10;
}
static int reserved_shared(int sm) { return sm < 80 ? 0 : 1 << 10; }
static int most_shared(int sm) {
  return sm < 70 ? DEFAULT_SHARED : multiprocessor_shared(sm) - reserved_shared(sm);
}

API int cuDeviceGetAttribute(int* value, int attribute, int device) {
  ENTER();
  REQUIRE_DEVICE(device);
  switch (attribute) {
    case 16:
      *value = 40;
      return SUCCESS; /* multiprocessors */
    case 81:
      *value = multiprocessor_shared(contexts[device].sm);
      return SUCCESS;
    case 111:
      *value = reserved_shared(contexts[device].sm);
      return SUCCESS;
    case 97:
      *value = most_shared(contexts[device].sm);
      return SUCCESS;
    case 75:
      *value = contexts[device].sm / 10;
      return SUCCESS;
    case 76:
      *value = contexts[device].sm % 10;
      return SUCCESS;
  }
  return INVALID_VALUE;
}

API int cuDevicePrimaryCtxRetain(Context** context, int device) {
  ENTER();
  REQUIRE_DEVICE(device);
  *context = contexts + device;
  return note("{\"call\":\"retain\",\"device\":%d}\n", device);
}

API int cuCtxGetCurrent(Context** context) {
  ENTER();
  *context = current;
  return SUCCESS;
}

API int cuCtxGetDevice(int* device) {
  ENTER();
  REQUIRE(current, INVALID_CONTEXT);
  *device = current->device;
  return SUCCESS;
}

API int cuCtxGetId(Context* context, unsigned long long* id) {
  ENTER();
  *id = context->id;
  return SUCCESS;
}

API int cuCtxSetCurrent(Context* context) {
  ENTER();
  current = context;
  return SUCCESS;
}

API int cuThreadExchangeStreamCaptureMode(int* mode) {
  ENTER();
  int earlier = capture_mode;
  capture_mode = *mode;
  *mode = earlier;
  return SUCCESS;
}

static uint64_t field(const char* image, size_t offset, size_t size) {
  uint64_t value = 0;
  memcpy(&value, image + offset, size);
  return value;
}

static const char* after(const char* bytes, size_t size, const char* text, size_t length) {
  for (size_t i = 0; i + length <= size; i++)
    if (bytes[i] == text[0] && !memcmp(bytes + i, text, length)) return bytes + i + length;
  return NULL;
}

/* The CUDA version that compiled an image, in cuDriverGetVersion's form, from "release 12.8". */
static int release(const char* image, size_t size) {
  const char* text = after(image, size, "release ", 8);
  return text ? atoi(text) * 1000 + atoi(strchr(text, '.') + 1) * 10 : 0;
}

API int cuModuleLoadData(Module** module, const char* image) {
  ENTER();
  REQUIRE(current, INVALID_CONTEXT);
  REQUIRE(!capturing || capture_mode == CAPTURE_RELAXED, STREAM_CAPTURE_UNSUPPORTED);
  int is_ptx = strncmp(image, "\177ELF", 4) != 0, sm;
  size_t size;
  if (is_ptx) {
    size = strlen(image);
    const char* target = after(image, size, ".target sm_", 11);
    REQUIRE(target, INVALID_IMAGE);
    sm = atoi(target);
    REQUIRE(release(image, size) <= driver_version, UNSUPPORTED_PTX_VERSION);
    REQUIRE(sm <= current->sm, NO_BINARY_FOR_GPU);
  } else {
    int old_abi = image[8] == 7;
    size = field(image, 40, 8) + field(image, 58, 2) * field(image, 60, 2);
    sm = (int)field(image, old_abi ? 48 : 49, 1);
    int major = old_abi ? (int)field(image, 20, 4) / 10 : release(image, size) / 1000;
    REQUIRE(major <= driver_version / 1000, INVALID_IMAGE);
    REQUIRE(sm / 10 == current->sm / 10 && sm <= current->sm, NO_BINARY_FOR_GPU);
  }
  REQUIRE(*module = malloc(sizeof(Module) + size), OUT_OF_MEMORY);
  **module = (Module){current->id, is_ptx, size};
  memcpy((*module)->image, image, size);
  return note("{\"call\":\"load\",\"device\":%d,\"kind\":\"%s\",\"sm\":%d}\n", standin_current(),
              is_ptx ? "ptx" : "cubin", sm);
}

API int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  ENTER();
  REQUIRE(module && module->context == current->id, INVALID_HANDLE);
  REQUIRE(strlen(name) < sizeof(*function)->name, NOT_FOUND);
  char symbol[300];
  size_t length = module->is_ptx ? snprintf(symbol, sizeof symbol, ".entry %s(", name)
                                 : snprintf(symbol, sizeof symbol, ".text.%s", name) + 1;
  REQUIRE(after(module->image, module->size, symbol, length), NOT_FOUND);
  REQUIRE(*function = malloc(sizeof(Function)), OUT_OF_MEMORY);
  (*function)->module = module;
  (*function)->most_shared = DEFAULT_SHARED;
  strcpy((*function)->name, name);
  return note("{\"call\":\"lookup\",\"kernel\":\"%s\"}\n", name);
}

API int cuFuncSetAttribute(Function* function, int attribute, int value) {
  ENTER();
  REQUIRE(function && function->module->context == current->id, INVALID_HANDLE);
  REQUIRE(attribute == 8 && value <= most_shared(current->sm), INVALID_VALUE);
  function->most_shared = value;
  return SUCCESS;
}

API int cuLaunchKernel(Function* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                       unsigned by, unsigned bz, unsigned shared, void* stream, void** parameters,
                       void** extra) {
  ENTER();
  REQUIRE(current, INVALID_CONTEXT);
  REQUIRE(function && function->module->context == current->id, INVALID_HANDLE);
  REQUIRE(gx && gx <= INT32_MAX && gy && gy <= 65535 && gz && gz <= 65535, INVALID_VALUE);
  REQUIRE(bx && by && bz && bz <= 64 && (uint64_t)bx * by * bz <= MOST_THREADS, INVALID_VALUE);
  REQUIRE((int)shared <= function->most_shared && parameters && parameters[0] && !extra,
          INVALID_VALUE);
  return note(
      "{\"call\":\"launch\",\"device\":%d,\"kernel\":\"%s\",\"stream\":%llu,"
      "\"grid\":[%u,%u,%u],\"shared\":%u,\"primary\":%d}\n",
      standin_current(), function->name, (unsigned long long)(uintptr_t)stream, gx, gy, gz, shared,
      standin_is_primary());
}
