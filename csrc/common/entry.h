// Exports a call to Python: the function that makes it, and the description of its fields.
#pragma once

#include <string.h>

#include "api.h"

namespace sgo {

// Receives a field: its name, how deeply it is nested, its offset, and its code in Python's
// `struct`.
using FieldReader = void (*)(const char* name, i32 name_length, i32 depth, i32 offset, char code);

// Reports each field in turn. A nested struct is reported with the code '{', before its own fields.
class FieldWalk {
 public:
  FieldWalk(FieldReader read, const void* call, i32 depth = 0)
      : read_(read), call_(static_cast<const char*>(call)), depth_(depth) {}

  template <class... Fields>
  void operator()(const char* names, const Fields&... fields) const {
    (report(names, fields), ...);
  }

 private:
  template <class Field>
  static constexpr char code_of() {
    if (__is_class(Field)) return '{';
    if (kIsSame<Field, u64>) return 'Q';
    if (kIsSame<Field, i64>) return 'q';
    return kIsSame<Field, double> ? 'd' : 'i';
  }

  // Takes the first of the comma-separated `names`.
  template <class Field>
  void report(const char*& names, const Field& field) const {
    static_assert(code_of<Field>() != 'i' || kIsSame<Field, i32> || __is_enum(Field),
                  "a field is a u64, i64, i32, enum, double or struct");
    names += strspn(names, ", ");
    const i32 length = i32(strcspn(names, ", "));
    const i32 offset = i32(reinterpret_cast<const char*>(&field) - call_);
    read_(names, length, depth_, offset, code_of<Field>());
    names += length;
    if constexpr (__is_class(Field)) field.visit_fields(FieldWalk(read_, call_, depth_ + 1));
  }

  FieldReader read_;
  const char* call_;
  i32 depth_;
};

template <class Call>
i32 describe_fields(FieldReader read) {
  const Call call{};
  call.visit_fields(FieldWalk(read, &call));
  return sizeof call;
}

}  // namespace sgo

// Followed by a function's body, in which `call` is the struct. It defines sgo_<name>, and
// sgo_<name>_fields, which returns the struct's size.
#define SGO_ENTRY(name, Call)                                      \
  SGO_EXPORT sgo::i32 sgo_##name##_fields(sgo::FieldReader read) { \
    return sgo::describe_fields<Call>(read);                       \
  }                                                                \
  SGO_EXPORT sgo::Status sgo_##name(const Call& call)
