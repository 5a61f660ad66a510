// ONNX ops on constants, for folding.
#pragma once

#include <optional>
#include <string_view>

#include "paddle/emit/symbolic_value.h"

namespace graft::paddle {

/// Fractions are cut off, as a cast does.
Ints integersOf(const Tensor& tensor);
std::vector<double> realsOf(const Tensor& tensor);
/// These convert as a cast does. One number fills the tensor.
Tensor tensorOf(ElementType type, const Shape& shape, std::span<const int64_t> values);
Tensor tensorOf(ElementType type, const Shape& shape, std::span<const double> values);

/// The only output of an op, whose type and shape have been inferred. Nothing if the op is not one
/// of those that are folded, or would fail. Omitted inputs are null.
std::optional<Tensor> evaluate(std::string_view op, std::span<const Tensor* const> inputs,
                               const Settings& settings, ElementType type, const Shape& shape);

}  // namespace graft::paddle
