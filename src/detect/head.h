// The kinds of detector head, and finding the one that a model has.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graft/task.h"
#include "graph/builder.h"
#include "passes/measure.h"
#include "support/error.h"

namespace graft::detect {

struct Head;
struct HeadKind;
class Evidence;

/// How a head that needs no NMS lays out its results.
enum class RowFormat : uint8_t {
  kNone,     ///< it has candidates, not results
  kPadded,   ///< [B,K,6+extras]: box, score, class
  kPlugin,   ///< count, boxes, scores, classes, and perhaps extras
  kPaddle,   ///< [rows,6] of class, score, box; and the rows of each image
  kIndexed,  ///< [rows,7] of image, box, and score and class in either order
  kApart,    ///< boxes, scores and labels; or boxes with their scores, and labels
  kClasses,  ///< [B,C]
  kMap,      ///< the classes of the pixels, which are no rows
};

/// With `asked`, reads the model as that kind, and gives nothing if the shapes do not fit. Without,
/// gives a head only if the model shows which kind of this family it has.
using HeadReader = std::optional<Head> (*)(const Evidence&, const HeadKind* asked);

/// Adds the nodes that turn the sources into one float32 tensor in the layout that `Head` states.
using HeadDecoder = graph::Value* (*)(graph::Builder&, std::span<graph::Value* const> sources,
                                      const Head&, const passes::Inputs&);

struct HeadKind {
  std::string_view name;
  std::vector<std::string_view> aliases;
  /// For the manual.
  std::string_view outputs, box, score;
  /// The name of a preset. Empty if models of this kind have none in common.
  std::string_view preprocess = "letterbox";
  HeadReader read;
  /// Null if NMS takes the model's tensor as it is, or is not needed.
  HeadDecoder decode = nullptr;
  Task task = Task::kDetect;
  RowFormat rows = RowFormat::kNone;
  bool channelsFirst = false;
  bool objectness = false;
  /// The box is an offset from a grid cell and a logarithm of the size, both in strides.
  bool gridCoded = false;
  /// Boxes are fractions of the picture.
  bool normalised = false;
  /// Class 0 is the background.
  bool background = false;
  /// The network finds each object once.
  bool needsNoNms = false;
  /// A softmax shares out the score among the classes and a last one for no object.
  bool classesCompete = false;
};

std::span<const HeadKind> headKinds();
/// By name or alias. Throws, with the choices, for any other.
const HeadKind& headKindNamed(std::string_view name);
std::optional<Task> taskNamed(std::string_view name);

/// The numbers that follow a candidate's scores: mask coefficients, keypoints or an angle.
struct Extras {
  Task task = Task::kDetect;
  int64_t count = 0;
  /// 2 or 3 numbers for each keypoint.
  int64_t perKeypoint = 0;
  /// The value that holds the mask prototypes.
  std::string prototypes;
};

struct Head {
  const HeadKind* kind = nullptr;
  /// The values that hold it in the model, in the order that its kind reads them.
  std::vector<std::string> sources;
  /// 0 if a final head does not show it.
  int64_t classes = 0;
  Extras extras;

  /// What NMS reads, of rank 3: each candidate's centre and size in pixels, perhaps objectness, a
  /// score per class, and the extras. Empty until a head with a decoder is exposed.
  std::string tensor;
  ElementType type = ElementType::kFloat;
  bool channelsFirst = false;
  /// kDynamic if it depends on the input's size.
  int64_t boxes = 0;

  /// The stride of each level, in order, and the input size that they apply to.
  std::vector<int64_t> strides;
  passes::ImageSize gridSize;
  /// Widths and heights in pixels, level by level.
  std::vector<float> anchors;
  /// The number of bins of one distance.
  int64_t bins = 0;
  /// The sources hold scores before their sigmoid.
  bool logits = false;
  /// In the sources, classes come before boxes: [B,C,A]. In final rows, before the score.
  bool classesFirst = false;
  /// The candidates of a grid cell, which are neighbours.
  int64_t perCell = 1;
  /// The sources are for one image, and have no axis for it.
  bool lacksBatchAxis = false;
  /// Another preset than that of its kind; may be empty.
  std::string_view preprocess{};

  bool isFinal() const { return kind->rows != RowFormat::kNone; }
  bool isRotated() const { return extras.task == Task::kOriented; }
  int64_t firstClass() const { return kind->objectness ? 5 : 4; }
  int64_t firstExtra() const { return firstClass() + classes; }
  int64_t channels() const { return firstExtra() + extras.count; }
  Shape shape(int64_t batch, int64_t count) const {
    return channelsFirst ? Shape{batch, channels(), count} : Shape{batch, count, channels()};
  }
};

/// What the user, or an earlier conversion, said of the head; each part may be empty.
struct HeadRequest {
  std::string kind;
  /// One name, or several with commas.
  std::string tensors;
  std::optional<passes::ImageSize> imageSize;
  std::optional<Task> task;
  /// Points, and numbers for each.
  std::optional<std::array<int64_t, 2>> keypoints;
  std::vector<float> anchors;
  /// The number of class names.
  int64_t names = 0;
  /// Whether semantic segmentation is looked for. Its map is compared as any tensor is, so only
  /// what decodes results asks for that.
  bool mayBeMap = false;
};

/// The error for a model whose outputs could be several kinds of head. Its hint lists them.
class AmbiguousHead : public Error {
 public:
  explicit AmbiguousHead(Error error) : Error(std::move(error)) {}
};

/// Throws, with the option that settles it, if there is no head or it is ambiguous.
Head findHead(const graph::Model& model, const passes::MeasuredShapes& measurement,
              const HeadRequest& request, Warnings& warnings);

/// Runs a model that takes pictures once, and throws if the values refute its head. The hint has
/// the kinds that they leave. A model that does not run passes.
void requirePossible(const Head& head, const graph::Model& model,
                     const passes::MeasuredShapes& measurement, const HeadRequest& request);

/// Makes the tensor that NMS reads, and the mask prototypes, the model's only outputs. That adds
/// the decoding that the head's kind needs, and mends ruined scores. Returns the outputs that go
/// unused.
std::vector<std::string> exposeHead(graph::Model& model, const passes::Inputs& inputs, Head& head);

/// The first NMS node anywhere in the model, or null.
const graph::Node* findNms(const graph::Model& model);
/// The standard NonMaxSuppression, or the op that --fuse puts in its place.
bool isStandardNms(const graph::Node& node);

}  // namespace graft::detect
