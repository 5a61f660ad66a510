#include "detect/picture_pixels.h"

#include <algorithm>

#include "graph/shapes.h"

namespace graft::detect {
namespace {

using graph::Builder;
using graph::Value;

// A letter for each column of a table. X and Y are clipped to the picture, x and y are not, w and h
// are lengths, and - is no coordinate.
constexpr std::string_view kColumnKinds = "YXyxhw-";

class PictureMapping {
 public:
  PictureMapping(Builder& build, const passes::EmbeddedPlacement& placement)
      : build_(build), graph_(build.rewriter().model().graph()), placement_(placement) {
    const auto real = [&](Value* sizes) { return build.cast(sizes, ElementType::kFloat); };
    const auto all = [&](size_t count, float value) {
      return build.constant(
          Tensor::of<float>({static_cast<int64_t>(count)}, std::vector(count, value)));
    };
    constexpr float kFar = 1e30F;
    Value* factor = build.div(real(placement.picture), real(placement.resized));
    Value* offset = real(placement.offset);
    factors_ = build.concat({factor, factor, factor, all(1, 1)}, 0);
    offsets_ = build.concat({offset, offset, all(3, 0)}, 0);
    lows_ = build.concat({all(2, 0), all(5, -kFar)}, 0);
    highs_ = build.concat({real(placement.picture), all(5, kFar)}, 0);
  }

  // `scores` is null, or has 0 for the rows of padding and an axis for the columns.
  void moveTable(const std::string& name, const std::string& columns, Value* scores) const {
    std::vector<int64_t> kinds;
    for (const char kind : columns) kinds.push_back(static_cast<int64_t>(kColumnKinds.find(kind)));
    const auto each = [&](Value* byKind) { return build_.gather(byKind, build_.ints(kinds)); };
    Value* table = floats(name);
    Value* moved = build_.mul(build_.sub(table, each(offsets_)), each(factors_));
    moved = build_.op("Min", {build_.op("Max", {moved, each(lows_)}), each(highs_)});
    if (scores != nullptr) {
      moved = build_.where(build_.less(build_.floatScalar(0), scores), moved, table);
    }
    const ElementType type = declarationOf(name).type();
    give(name, type == ElementType::kFloat ? moved : build_.cast(moved, type));
  }

  // To the nearest cell.
  void cutMap(const std::string& name, int64_t heightAxis, passes::ImageSize input) const {
    Value* map = graph_.find(name);
    Value* cells = build_.slice(build_.op("Shape", {map}), 0, heightAxis, heightAxis + 2);
    Value* sides = build_.ints({input.height, input.width});
    Value* half = build_.ints({input.height / 2, input.width / 2});
    const auto cellAt = [&](Value* pixel) {
      return build_.div(build_.add(build_.mul(pixel, cells), half), sides);
    };
    Value* first = build_.minimum(cellAt(placement_.offset), build_.sub(cells, build_.ints({1})));
    Value* end = build_.op("Max", {cellAt(build_.add(placement_.offset, placement_.resized)),
                                   build_.add(first, build_.ints({1}))});
    give(name, build_.op("Slice", {map, first, end, build_.ints({heightAxis, heightAxis + 1})}));
    build_.rewriter().redeclare([&](const Value& value, onnx::TypeProto& type) {
      auto& dims = *type.mutable_tensor_type()->mutable_shape()->mutable_dim();
      if (value.name() != name || dims.size() < heightAxis + 2) return;
      dims[static_cast<int>(heightAxis)].set_dim_param("map_height");
      dims[static_cast<int>(heightAxis) + 1].set_dim_param("map_width");
    });
  }

  Value* floats(const std::string& name) const {
    Value* value = graph_.find(name);
    return declarationOf(name).type() == ElementType::kFloat
               ? value
               : build_.cast(value, ElementType::kFloat);
  }

  const graph::Declaration& declarationOf(const std::string& name) const {
    for (const graph::Declaration& output : graph_.outputs()) {
      if (output.value->name() == name) return output;
    }
    throw badInput("--embed-preprocess needs the head in the outputs, and '{}' is none", name);
  }

 private:
  void give(const std::string& name, Value* value) const {
    build_.rewriter().replaceOutput(*graph_.find(name), *value);
  }

  Builder& build_;
  const graph::Graph& graph_;
  const passes::EmbeddedPlacement& placement_;
  Value* factors_;
  Value* offsets_;
  Value* lows_;
  Value* highs_;
};

std::string extraColumns(const Extras& extras) {
  std::string columns(extras.count, '-');
  for (int64_t i = 0; extras.perKeypoint > 0 && i < extras.count; i += extras.perKeypoint) {
    columns.replace(i, 2, "xy");
  }
  return columns;
}

}  // namespace

void giveInPicturePixels(Builder& build, const Head& head,
                         const passes::EmbeddedPlacement& placement,
                         const image::Preprocess& preprocess, passes::ImageSize input) {
  if (head.extras.task == Task::kClassify) return;
  const bool hasMap = head.extras.task == Task::kSemantic || !head.extras.prototypes.empty();
  if ((hasMap && preprocess.crops()) ||
      (head.isRotated() && preprocess.fit == image::Fit::kStretch)) {
    throw badInput("--embed-preprocess cannot undo a {} for the task '{}'",
                   hasMap ? "crop" : "stretch", nameOf(head.extras.task));
  }
  const PictureMapping mapping(build, placement);
  const std::vector<std::string>& sources = head.sources;
  const auto isFiveWide = [&](size_t i) {
    return mapping.declarationOf(sources[i]).shape().value_or(Shape{0}).back() == 5;
  };
  switch (head.kind->rows) {
    case RowFormat::kMap:
      return mapping.cutMap(
          sources[0],
          head.channelsFirst
              ? std::ssize(mapping.declarationOf(sources[0]).shape().value_or(Shape(4))) - 2
              : 1,
          input);
    case RowFormat::kPlugin: {
      Value* scores = build.unsqueeze(mapping.floats(sources[2]), 2);
      mapping.moveTable(sources[1], head.isRotated() ? (isFiveWide(1) ? "xyxy-" : "xywh") : "XYXY",
                        scores);
      if (head.extras.perKeypoint > 0) {
        mapping.moveTable(sources.at(4), extraColumns(head.extras), scores);
      }
      break;
    }
    case RowFormat::kPaddle:
      return mapping.moveTable(sources[0], "--XYXY", nullptr);
    case RowFormat::kIndexed:
      return mapping.moveTable(sources[0], "-XYXY--", nullptr);
    case RowFormat::kApart:
      return mapping.moveTable(sources[0], isFiveWide(0) ? "XYXY-" : "XYXY", nullptr);
    default:
      mapping.moveTable(sources[0],
                        (head.isRotated() ? "xywh--" : "XYXY--") + extraColumns(head.extras),
                        build.slice(mapping.floats(sources[0]), 2, 4, 5));
  }
  if (hasMap) mapping.cutMap(head.extras.prototypes, 2, input);
}

}  // namespace graft::detect
