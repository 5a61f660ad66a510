// Paddle's element types, as each of its files names them.
#pragma once

#include <array>
#include <string_view>

#include "support/tensor.h"

namespace graft::paddle {

struct ElementFacts {
  std::string_view name;
  /// In the graph file; and in the weight file and legacy graphs.
  std::string_view tag;
  uint64_t code;
  ElementType type;
};

inline constexpr int64_t kInt64Code = 3;
inline constexpr int64_t kFloat32Code = 5;
inline constexpr int64_t kFloat64Code = 6;

inline constexpr std::array<ElementFacts, 15> kElementTypes = {{
    {"bool", "0.t_bool", 0, ElementType::kBool},
    {"int16", "0.t_i16", 1, ElementType::kInt16},
    {"int32", "0.t_i32", 2, ElementType::kInt32},
    {"int64", "0.t_i64", 3, ElementType::kInt64},
    {"int64", "0.t_index", 3, ElementType::kInt64},
    {"float16", "0.t_f16", 4, ElementType::kHalf},
    {"float32", "0.t_f32", 5, ElementType::kFloat},
    {"float64", "0.t_f64", 6, ElementType::kDouble},
    {"uint8", "0.t_ui8", 20, ElementType::kUint8},
    {"int8", "0.t_i8", 21, ElementType::kInt8},
    {"bfloat16", "0.t_bf16", 22, ElementType::kUnknown},
    {"complex64", "0.t_c64", 23, ElementType::kUnknown},
    {"complex128", "0.t_c128", 24, ElementType::kUnknown},
    {"float8_e4m3fn", "0.t_f8e4m3fn", 32, ElementType::kUnknown},
    {"float8_e5m2", "0.t_f8e5m2", 33, ElementType::kUnknown},
}};

}  // namespace graft::paddle
