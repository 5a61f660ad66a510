#include "passes/inputs.h"

#include <algorithm>

#include "image/letterbox.h"
#include "support/error.h"

namespace graft::passes {
namespace {

constexpr int64_t kOtherSize = 96;  // for an open dimension that is not of a picture

bool namesImages(const graph::Value& value, int depth = 0) {
  return depth < 8 &&
         std::ranges::any_of(
             value.uses(),
             [&](const graph::Use& use) {
               const graph::Node& node = *use.node;
               if (node.isAnyOf({"RoiAlign", "ROIAlign_TRT"})) return use.index == 2;
               if (node.isAnyOf({"MMCVRoiAlign", "MMCVRoIAlignRotated"})) return use.index == 1;
               if (node.op().starts_with("MMCVMultiLevel")) return use.index == 0;
               return use.index == 0 &&
                      node.isAnyOf({"Cast", "Gather", "Reshape", "Slice", "Squeeze"}) &&
                      namesImages(node.output(), depth + 1);
             });
}

bool hasOpenSizeOfItsOwn(const Input& input) {
  return std::count(input.declared.begin() + (input.batched ? 1 : 0), input.declared.end(),
                    kDynamic) > 0;
}

// An open first axis need not be the batch: it may count tokens, or boxes.
bool countsSomethingElse(const graph::Declaration& feed, const graph::Declaration& main,
                         const graph::InputShapes& example) {
  const auto firstOf = [](const graph::Declaration& input) {
    return input.proto.type().tensor_type().shape().dim(0);
  };
  const auto own = example.find(feed.value->name());
  const auto data = example.find(main.value->name());
  return own != example.end() && data != example.end() && own->second.at(0) != data->second.at(0) &&
         (firstOf(feed).dim_param().empty() ||
          firstOf(feed).dim_param() != firstOf(main).dim_param());
}

}  // namespace

Inputs::Inputs(const graph::Model& model, ImageSize size, graph::InputShapes example)
    : example_(std::move(example)) {
  const auto feeds = model.graph().feeds();
  for (const graph::Declaration* feed : feeds) {
    const std::optional<Shape> shape = feed->shape();
    if (!shape || sizeOf(feed->type()) == 0) {
      throw badInput("the input '{}' is not declared as a tensor of numbers with a known rank",
                     feed->value->name());
    }
    inputs_.push_back(
        {feed->value->name(), feed->type(), *shape, *shape, false, namesImages(*feed->value)});
  }
  // The input of the highest rank is the data; others may be thresholds or sizes.
  const auto main =
      std::ranges::max_element(inputs_, {}, [](const Input& i) { return i.declared.size(); });
  if (main != inputs_.end() && !main->declared.empty()) {
    // A dynamic picture beside a `scale_factor` of [1,2] is a batch of 1.
    const bool tiedToOne = std::ranges::any_of(inputs_, [](const Input& input) {
      return input.declared.size() > 1 && input.declared[0] == 1;
    });
    const int64_t first = main->declared[0] == kDynamic && tiedToOne ? 1 : main->declared[0];
    openBatch_ = first == kDynamic;
    batch_ = openBatch_ ? 1 : first;
    if (batch_ == 0) throw badInput("the input '{}' has a batch size of 0", main->name);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Shape& declared = inputs_[i].declared;
      if (declared.empty()) continue;
      inputs_[i].batched =
          declared[0] == kDynamic
              ? !countsSomethingElse(*feeds[i], *feeds[main - inputs_.begin()], example_)
              : declared[0] == first;
    }
  }
  fill(size, kOtherSize);
  followExample();
}

// A picture alone keeps the size that was asked for.
void Inputs::followExample() {
  if (std::ranges::all_of(inputs_, [&](const Input& input) {
        return &input == image() || !hasOpenSizeOfItsOwn(input);
      })) {
    return;
  }
  for (Input& input : inputs_) {
    const auto given = example_.find(input.name);
    if (given == example_.end() || given->second.size() != input.shape.size()) continue;
    for (size_t axis = input.batched ? 1 : 0; axis < input.shape.size(); ++axis) {
      if (input.declared[axis] == kDynamic) input.shape[axis] = given->second[axis];
    }
  }
}

void Inputs::fill(ImageSize size, int64_t other) {
  size_ = size;
  for (Input& input : inputs_) {
    Shape& shape = input.shape = input.declared;
    const auto choose = [&](size_t axis, int64_t value) {
      if (shape[axis] == kDynamic) shape[axis] = value;
    };
    if (input.batched) shape[0] = batch_;
    if (shape.size() == 4 && !image::colourAxis(shape)) choose(1, 3);
    if (image::colourAxis(shape)) {
      const size_t height = image::heightAxis(shape);
      choose(height, size.height);
      choose(height + 1, size.width);
    }
    std::ranges::replace(shape, kDynamic, other);
  }
}

const Input* Inputs::image() const {
  const auto found = std::ranges::find_if(inputs_, [](const Input& input) {
    return input.batched && image::colourAxis(input.shape) &&
           (input.type == ElementType::kFloat || input.type == ElementType::kHalf ||
            input.type == ElementType::kUint8);
  });
  return found == inputs_.end() ? nullptr : &*found;
}

std::optional<ImageSize> Inputs::imageSize() const {
  const Input* input = image();
  if (input == nullptr) return std::nullopt;
  const size_t first = image::heightAxis(input->shape);
  return ImageSize{input->shape[first], input->shape[first + 1]};
}

bool Inputs::hasOpenSize() const { return std::ranges::any_of(inputs_, hasOpenSizeOfItsOwn); }

Inputs Inputs::resized() const {
  // Multiples of 64 suit the coarsest stride of any detector. Not square, to tell the axes apart.
  Inputs other = *this;
  other.fill({size_.height == 256 ? 128 : 256, size_.width == 320 ? 192 : 320}, 2 * kOtherSize);
  return other;
}

runtime::Tensors Inputs::ones(int64_t batch) const {
  const graph::InputShapes sizes = shapes(batch);
  runtime::Tensors feeds;
  for (const Input& input : inputs_) {
    const Tensor tensor(ElementType::kFloat, sizes.at(input.name));
    std::ranges::fill(tensor.values<float>(), input.namesImages ? 0.0F : 1.0F);
    feeds[input.name] = tensor.cast(input.type);
  }
  return feeds;
}

graph::InputShapes Inputs::shapes(int64_t batch) const {
  graph::InputShapes shapes;
  for (const Input& input : inputs_) {
    Shape& shape = shapes[input.name] = input.shape;
    if (input.batched) shape[0] = batch;
  }
  return shapes;
}

}  // namespace graft::passes
