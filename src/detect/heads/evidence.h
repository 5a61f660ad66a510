// What a model shows of its head, for the readers of each family.
#pragma once

#include <span>
#include <vector>

#include "detect/channels.h"
#include "detect/head.h"

namespace graft::detect {

using Values = std::vector<const graph::Value*>;

/// What a reader throws if the shapes fit its kind, but the user must say more.
class MissingOption : public Error {
 public:
  MissingOption(const char* option, Error error) : Error(std::move(error)), option_(option) {}

  const char* option() const { return option_; }

 private:
  const char* option_;
};

class Evidence {
 public:
  Evidence(const graph::Model& of, const passes::MeasuredShapes& measured, const HeadRequest& said,
           Warnings& notes);

  /// The outputs, or the values that the user named, that are tensors.
  const Values& values() const { return values_; }
  Values ofRank(size_t rank) const;
  const Shape& shape(const graph::Value* value) const { return measurement.shapes.of(*value); }
  ElementType type(const graph::Value* value) const;
  ChannelTrace trace(const graph::Value* value, size_t axis) const {
    return traceChannels(*value, axis, measurement.shapes);
  }
  /// Whether every channel has all these flags.
  bool shows(const graph::Value* value, size_t axis, Origin flags) const;
  /// The size of the network's input. Throws if neither the model nor the user gives it.
  passes::ImageSize imageSize() const;
  bool hasImageSize() const { return measurement.inputs.image() != nullptr || request.imageSize; }
  /// The value for inputs that are all ones, as float32.
  Tensor sample(const graph::Value* value) const;

  /// The task that the user or the metadata names.
  std::optional<Task> task() const;
  /// The number of class names that the user or the metadata gives; 0 if there are none.
  int64_t names() const;
  /// The feature map that could hold `count` mask prototypes, or with 0 any number; or null.
  const graph::Value* prototypes(int64_t count,
                                 std::span<const graph::Value* const> taken = {}) const;

  const graph::Model& model;
  const passes::MeasuredShapes& measurement;
  const HeadRequest& request;
  Warnings& warnings;

 private:
  Values values_;
};

/// What a head shows of the channels that follow its box and objectness.
struct Tail {
  int64_t channels;
  /// How many of them are scores, if the graph shows that.
  std::optional<int64_t> scores;
  /// The origins of the rest, if known.
  std::vector<Origin> origins;
};

/// Sets the head's classes and extras. `sources` are the values that hold it. Throws if the model
/// and the request do not settle them.
void splitTail(Head& head, const Tail& tail, const Evidence& evidence,
               std::span<const graph::Value* const> sources);

std::vector<std::string> namesOf(std::span<const graph::Value* const> values);

}  // namespace graft::detect
