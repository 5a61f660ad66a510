// The raw heads of SCRFD, YuNet and RetinaFace. Exports differ in their names and in the order of
// their outputs, so these go by shape.
#include <algorithm>
#include <map>

#include "detect/grid.h"
#include "detect/heads/families.h"

namespace graft::detect {
namespace {

using graph::Builder;
using graph::Value;

constexpr int64_t kFaceValues = 10;  // five points
constexpr std::array<int64_t, 3> kRetinaStrides = {8, 16, 32};

int64_t rowsOfTable(const Evidence& evidence, const Value* value) {
  return evidence.shape(value).rbegin()[1];
}

// The values [B,N,width], or [N,width] for one image, by their width; those with most rows first.
// Empty if the model has any other.
std::map<int64_t, Values> tablesByWidth(const Evidence& evidence) {
  Values values = evidence.ofRank(3);
  if (values.empty() && evidence.measurement.inputs.batch() == 1) values = evidence.ofRank(2);
  if (values.size() != evidence.values().size() || !evidence.hasImageSize()) return {};
  std::ranges::stable_sort(values, std::greater(),
                           [&](const Value* value) { return rowsOfTable(evidence, value); });
  std::map<int64_t, Values> tables;
  for (const Value* value : values) tables[evidence.shape(value).back()].push_back(value);
  return tables;
}

// Its sources are `scores` tables for each level, then the boxes, then perhaps the keypoints.
std::optional<Head> readFaceLevels(const Evidence& evidence, std::string_view kind, size_t scores,
                                   int64_t perCell) {
  std::map<int64_t, Values> tables = tablesByWidth(evidence);
  const Values& boxes = tables[4];
  const Values& points = tables[kFaceValues];
  if (tables[1].size() != scores * boxes.size() || boxes.size() < 3 || tables.size() != 3 ||
      (!points.empty() && points.size() != boxes.size())) {
    return std::nullopt;
  }
  Head head{.kind = &headKindNamed(kind), .classes = 1, .gridSize = evidence.imageSize()};
  std::vector<int64_t> cells;
  for (size_t i = 0; i < boxes.size(); ++i) {
    const int64_t rows = rowsOfTable(evidence, boxes[i]);
    if (rows % perCell != 0 || rowsOfTable(evidence, tables[1][i * scores]) != rows ||
        rowsOfTable(evidence, tables[1][(i + 1) * scores - 1]) != rows ||
        (!points.empty() && rowsOfTable(evidence, points[i]) != rows)) {
      return std::nullopt;
    }
    cells.push_back(rows / perCell);
    head.boxes += rows;
  }
  head.strides = stridesOfLevels(head.gridSize, cells);
  if (head.strides.empty()) return std::nullopt;
  for (const int64_t width : {int64_t{1}, int64_t{4}, kFaceValues}) {
    std::ranges::copy(namesOf(tables[width]), std::back_inserter(head.sources));
  }
  if (!points.empty()) head.extras = {.task = Task::kPose, .count = kFaceValues, .perKeypoint = 2};
  const size_t last = evidence.shape(boxes[0]).size() - 1;
  head.perCell = perCell;
  head.lacksBatchAxis = last == 1;
  head.logits = evidence.shows(tables[1][0], last, origin::kLayer) &&
                !evidence.shows(tables[1][0], last, origin::kSigmoid);
  return head;
}

// All levels of one table, as [B,cells,anchors,width].
Value* byCell(Builder& build, Sources levels, const Head& head, int64_t width) {
  std::vector<Value*> parts;
  for (Value* level : levels) {
    parts.push_back(build.reshape(level, {head.lacksBatchAxis ? 1 : 0, -1, head.perCell, width}));
  }
  return build.concat(parts, 1);
}

// For tensors by cell: each cell's column and row, and its stride.
struct FaceGrid {
  FaceGrid(Builder& build, const Head& head, const passes::Inputs& inputs) {
    Value* grid = build.unsqueeze(addGrid(build, head, head.strides, inputs), 1);
    cell = build.slice(grid, 2, 0, 2);
    stride = build.slice(grid, 2, 2, 3);
  }

  Value* cell;
  Value* stride;
};

// origin + unit * each of the five offsets.
Value* facePoints(Builder& build, Value* offsets, Value* origin, Value* unit) {
  Value* origins = build.gather(origin, build.ints({0, 1, 0, 1, 0, 1, 0, 1, 0, 1}), 2);
  return build.add(build.mul(offsets, unit), origins);
}

Value* joinedByCell(Builder& build, const std::vector<Value*>& parts, const Head& head) {
  return build.reshape(build.concat(parts, 3), {0, -1, head.channels()});
}

Value* withFacePoints(Builder& build, std::vector<Value*> parts, Sources sources, const Head& head,
                      const FaceGrid& grid) {
  if (head.extras.count > 0) {
    parts.push_back(facePoints(build,
                               byCell(build, sources.last(head.strides.size()), head, kFaceValues),
                               build.mul(grid.cell, grid.stride), grid.stride));
  }
  return joinedByCell(build, parts, head);
}

}  // namespace

// The large model has five levels with one anchor. With fewer, that would be any FCOS.
std::optional<Head> readScrfd(const Evidence& evidence, const HeadKind* asked) {
  if (std::optional<Head> head = readFaceLevels(evidence, "scrfd", 1, 2)) return head;
  const std::optional<Head> head = readFaceLevels(evidence, "scrfd", 1, 1);
  return asked != nullptr || (head && head->extras.count > 0 && head->strides.size() == 5)
             ? head
             : std::nullopt;
}

Value* decodeScrfd(Builder& build, Sources sources, const Head& head,
                   const passes::Inputs& inputs) {
  const size_t levels = head.strides.size();
  const FaceGrid grid(build, head, inputs);
  Value* scores = byCell(build, sources.first(levels), head, 1);
  Value* distances = byCell(build, sources.subspan(levels, levels), head, 4);
  Value* before = build.slice(distances, 3, 0, 2);
  Value* after = build.slice(distances, 3, 2, 4);
  Value* centre = build.add(build.times(build.sub(after, before), 0.5F), grid.cell);
  return withFacePoints(
      build,
      {build.mul(build.concat({centre, build.add(before, after)}, 3), grid.stride),
       head.logits ? build.op("Sigmoid", {scores}) : scores},
      sources, head, grid);
}

std::optional<Head> readYuNet(const Evidence& evidence, const HeadKind* /*asked*/) {
  return readFaceLevels(evidence, "yunet", 2, 1);
}

// The score is the same whichever of a level's two tables is the class, and which the objectness.
Value* decodeYuNet(Builder& build, Sources sources, const Head& head,
                   const passes::Inputs& inputs) {
  const size_t levels = head.strides.size();
  const FaceGrid grid(build, head, inputs);
  const auto factor = [&](size_t first) {
    std::vector<Value*> tables;
    for (size_t i = first; i < 2 * levels; i += 2) tables.push_back(sources[i]);
    return build.op(head.logits ? "Sigmoid" : "Relu", {byCell(build, tables, head, 1)});
  };
  Value* coded = byCell(build, sources.subspan(2 * levels, levels), head, 4);
  Value* box = build.concat({build.add(build.slice(coded, 3, 0, 2), grid.cell),
                             build.op("Exp", {build.slice(coded, 3, 2, 4)})},
                            3);
  return withFacePoints(
      build, {build.mul(box, grid.stride), build.op("Sqrt", {build.mul(factor(0), factor(1))})},
      sources, head, grid);
}

std::optional<Head> readRetinaFace(const Evidence& evidence, const HeadKind* asked) {
  constexpr int64_t kMerged = 4 + 2 + kFaceValues;
  std::map<int64_t, Values> tables = tablesByWidth(evidence);
  Values values = tables[kMerged];
  for (const int64_t width : {int64_t{4}, int64_t{2}, kFaceValues}) {
    if (tables[width].size() == 1) values.push_back(tables[width][0]);
  }
  const bool merged = values.size() == 1 && !tables[kMerged].empty();
  if (values.size() != evidence.values().size() || (!merged && values.size() != 3) ||
      (!merged && !tables[kMerged].empty()) || evidence.shape(values[0]).size() != 3) {
    return std::nullopt;
  }
  Head head{.kind = &headKindNamed("retinaface"),
            .sources = namesOf(values),
            .classes = 1,
            .extras = {.task = Task::kPose, .count = kFaceValues, .perKeypoint = 2},
            .boxes = 2 * makeGrid(kRetinaStrides, evidence.imageSize()).shape()[0],
            .strides = {kRetinaStrides.begin(), kRetinaStrides.end()},
            .gridSize = evidence.imageSize(),
            .perCell = 2};
  const auto differs = [&](const Value* value) {
    return rowsOfTable(evidence, value) != head.boxes;
  };
  if (std::ranges::any_of(values, differs)) return std::nullopt;
  // Some exports decode their boxes, and must not be decoded again.
  const std::vector<Origin> first = evidence.trace(values[0], 2).channels;
  if (!first.empty() && (first[0] & origin::kComputed) != 0) return std::nullopt;
  const auto hasSoftmax = [](std::span<const Origin> channels, size_t at) {
    return at < channels.size() && (channels[at] & origin::kSoftmax) != 0;
  };
  head.classesFirst = !hasSoftmax(first, kMerged - 1);  // before the keypoints
  const bool evident = merged ? hasSoftmax(first, head.classesFirst ? 5 : kMerged - 1)
                              : hasSoftmax(evidence.trace(values[1], 2).channels, 1);
  head.logits = !merged && !evident && evidence.shows(values[1], 2, origin::kLayer);
  return asked != nullptr || evident || !merged ? std::optional(head) : std::nullopt;
}

Value* decodeRetinaFace(Builder& build, Sources sources, const Head& head,
                        const passes::Inputs& inputs) {
  const auto table = [&](size_t index, int64_t first, int64_t width) {
    Value* source =
        sources.size() == 1 ? build.slice(sources[0], 2, first, first + width) : sources[index];
    return byCell(build, {&source, 1}, head, width);
  };
  const FaceGrid grid(build, head, inputs);
  Value* anchor = build.mul(build.plus(grid.cell, 0.5F), grid.stride);
  // 16 and 32 at the stride 8, 64 and 128 at 16, 256 and 512 at 32.
  Value* side = build.mul(build.mul(grid.stride, grid.stride),
                          build.constant(Tensor::of<float>({2, 1}, {0.25F, 0.5F})));
  Value* unit = build.times(side, 0.1F);
  Value* coded = table(0, 0, 4);
  Value* scores = table(1, head.classesFirst ? 4 : 4 + kFaceValues, 2);
  if (head.logits) scores = build.op("Softmax", {scores}, {graph::intAttribute("axis", 3)});
  return joinedByCell(
      build,
      {build.add(build.mul(build.slice(coded, 3, 0, 2), unit), anchor),
       build.mul(build.op("Exp", {build.times(build.slice(coded, 3, 2, 4), 0.2F)}), side),
       build.slice(scores, 3, 1, 2),
       facePoints(build, table(2, head.classesFirst ? 6 : 4, kFaceValues), anchor, unit)},
      head);
}

}  // namespace graft::detect
