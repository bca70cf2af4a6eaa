// Compiles only if every call and constant in compiler/codegen/c/gpu agrees with the vendor's own header.
//
//   g++ -fsyntax-only -I CUDA_INCLUDE -DCALLS=FILE tests/conformance/driver_calls.cpp
//
// FILE has the two FS_..._CALLS and the two FS_..._CONSTANTS macros, which .ci/run cuts out of cuda.c and opencl.c.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <cuda.h>
#include <stdint.h>
#include <type_traits>

#include CALLS

// Two types are passed alike if they have one size and kind. What a pointer leads to must agree too, unless it is opaque.
template <class Ours, class Theirs> constexpr bool alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Target = std::remove_pointer_t<Ours>;
    if constexpr (std::is_void_v<Target> || std::is_function_v<Target>) return true;
    else return alike<Target, std::remove_pointer_t<Theirs>>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <class R, class... A, class S, class... B> constexpr bool same_call(R (*)(A...), S (*)(B...)) {
  return alike<R, S>() && (alike<A, B>() && ...);
}

// The stringized name shows that the header does not send the call to a later version of it.
#define TEXT(name) #name
#define CHECK_CALL(result, name, parameters)                                 \
  static_assert(same_call((result(*) parameters) nullptr, (decltype(&name)) nullptr), #name); \
  static_assert(sizeof #name == sizeof TEXT(name), #name);
#define CHECK_CONSTANT(name, value) static_assert(name == value, #name);

FS_CUDA_CALLS(CHECK_CALL)
FS_CUDA_CONSTANTS(CHECK_CONSTANT)
FS_OPENCL_CALLS(CHECK_CALL)
FS_OPENCL_CONSTANTS(CHECK_CONSTANT)
