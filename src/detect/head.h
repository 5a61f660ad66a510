// The kinds of detector head, and finding the one that a model has.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/model.h"
#include "passes/measure.h"
#include "support/error.h"

namespace graft::detect {

/// Each candidate has a box (centre and size), perhaps objectness, and a score per class.
struct HeadKind {
  std::string_view name;
  std::vector<std::string_view> aliases;
  bool channelsFirst;
  bool objectness;
  /// The box is an offset from a grid cell and a logarithm of the size, both in strides.
  bool gridCoded;
  std::string_view preprocess;
};

std::span<const HeadKind> headKinds();
/// By name or alias. Throws, with the choices, for any other.
const HeadKind& headKindNamed(std::string_view name);

struct Head {
  const HeadKind* kind = nullptr;
  /// The value that holds it, of rank 3.
  std::string tensor;
  ElementType type = ElementType::kFloat;
  bool channelsFirst = false;
  /// kDynamic if it depends on the input's size.
  int64_t boxes = 0;
  int64_t classes = 0;
  /// For a grid-coded head: the stride of each level, in order, and the input size they apply to.
  std::vector<int64_t> strides;
  passes::ImageSize gridSize;

  int64_t firstClass() const { return kind->objectness ? 5 : 4; }
  int64_t channels() const { return firstClass() + classes; }
  Shape shape(int64_t batch, int64_t count) const {
    return channelsFirst ? Shape{batch, channels(), count} : Shape{batch, count, channels()};
  }
};

/// What the user said of the head; each part may be empty.
struct HeadRequest {
  std::string kind;
  std::string tensor;
  std::optional<passes::ImageSize> imageSize;
};

/// Throws, with the option that settles it, if there is no head or it is ambiguous.
Head findHead(const graph::Model& model, const passes::Survey& survey, const HeadRequest& request,
              Warnings& warnings);

/// The first NMS node anywhere in the model, or null.
const graph::Node* findNms(const graph::Model& model);

}  // namespace graft::detect
