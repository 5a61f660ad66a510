// Makes the batch size of a model dynamic, by following the batch axis through every node.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "graph/model.h"
#include "passes/measure.h"
#include "support/error.h"

namespace graft::passes {

/// Where the batch lies in a tensor. That axis has outer * batch * inner entries. A value that is a
/// scalar for one image is a vector for a batch.
struct BatchAxis {
  size_t axis = 0;
  int64_t outer = 1;
  /// Not 0 if the images have different numbers of entries, which stand one image after the other.
  /// Values of one list have the same numbers.
  size_t list = 0;
  bool operator==(const BatchAxis&) const = default;
};

/// The names of the nodes and values that the pass adds start with this.
inline constexpr const char* kBatchPrefix = "graft/batch/";

/// An output that is a list declares its own name and this as the size of that axis.
inline constexpr const char* kRowsSuffix = "_rows";

/// By value name. A value that is absent is the same for every image.
using BatchAxes = std::unordered_map<std::string, BatchAxis>;

/// A constant in the graph that may keep a batch from growing past `size`.
struct BatchBound {
  enum class Kind : uint8_t {
    kCut,             ///< it ends a Slice along the batch
    kSizeArithmetic,  ///< it meets a number that grows with the batch
    kPossible,        ///< it is a count or an end in a nested graph
  };

  int64_t size;
  /// Like "Slice 'first'".
  std::string node;
  Kind kind;
};

struct BatchResult {
  BatchAxes axes;
  /// Those of the original, if it declared an open batch.
  std::vector<BatchBound> bounds;
  /// The outputs that were added to count each image's rows, and the row lists that they count.
  std::map<std::string, std::string> counts;
  /// The nodes that run once per image, in a Loop, and why.
  size_t loopedNodes = 0;
  std::string loopReason;
};

/// Afterwards each image of a batch gets the result that it would get alone. The batch is declared
/// as `size`, which may be kDynamic. The opset is raised where that is needed. Throws, and names
/// the node, if the images of an export with a batch above 1 cannot be told apart; and with the
/// option that settles it, if the batch may lie on either of two axes.
BatchResult makeBatchDynamic(graph::Model& model, const MeasuredShapes& measurement, int64_t size,
                             Warnings& warnings);

struct BatchDiagnosis {
  /// For a model that declares an open batch: why it cannot work for every size.
  std::optional<std::string> fault;
  /// A node that would mix the images, unless the export has allowed for that.
  std::optional<std::string> suspect;
  /// An exporter's node through which the batch cannot be followed.
  std::optional<std::string> unfollowed;
  BatchAxes axes;
  /// Those from 3 on. A 1 or 2 is often harmless, and any small run shows whether it is.
  std::vector<BatchBound> bounds;
  bool hasSmallBound = false;
};

/// Whether makeBatchDynamic() has edited its nodes.
bool wasFreed(const graph::Model& model);

/// Follows the batch axis, and changes nothing that the model computes.
BatchDiagnosis diagnoseBatch(graph::Model& model, const MeasuredShapes& measurement);

}  // namespace graft::passes
