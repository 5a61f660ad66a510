// Semantic segmentation and matting: a map that covers the picture.
#include <algorithm>

#include "detect/heads/families.h"

namespace graft::detect {
namespace {

using graph::Node;
using graph::Value;

const Node* nodeUnderMap(const Value& map) {
  const Node* node = map.producer();
  while (node != nullptr &&
         (node->has(graph::Trait::kQdq | graph::Trait::kView) ||
          node->isAnyOf({"Cast", "Identity", "Transpose", "Resize", "Upsample", "Slice"}))) {
    node = node->input(0).producer();
  }
  return node;
}

// By 1 to 8, rounded either way.
bool isReductionOf(int64_t height, int64_t width, passes::ImageSize size) {
  return std::ranges::any_of(std::array{1, 2, 4, 8}, [&](int64_t stride) {
    return std::abs(height * stride - size.height) < stride &&
           std::abs(width * stride - size.width) < stride;
  });
}

}  // namespace

std::optional<Head> readSemantic(const Evidence& evidence, const HeadKind* asked) {
  if (evidence.values().empty() || !evidence.hasImageSize() ||
      (asked == nullptr && !evidence.request.mayBeMap)) {
    return std::nullopt;
  }
  // Any further outputs must be the same map again, as from the side branches of U2-Net.
  const Value* map = evidence.values()[0];
  const Shape& shape = evidence.shape(map);
  const auto differs = [&](const Value* other) { return evidence.shape(other) != shape; };
  if (shape.size() < 3 || shape.size() > 4 || std::ranges::any_of(evidence.values(), differs)) {
    return std::nullopt;
  }
  const bool channelsFirst = isReductionOf(shape.rbegin()[1], shape.back(), evidence.imageSize());
  if (!channelsFirst && !isReductionOf(shape[1], shape[2], evidence.imageSize())) {
    return std::nullopt;
  }
  const int64_t channels = shape.size() == 3 ? 1 : shape[channelsFirst ? 1 : 3];
  const bool hasLabels = !isFloating(evidence.type(map));
  if (hasLabels && channels != 1) return std::nullopt;
  const Node* last = nodeUnderMap(*map);
  const auto endsIn = [&](std::initializer_list<std::string_view> types) {
    return last != nullptr && last->isAnyOf(types);
  };
  // Depth has one channel and a restored picture three, so those need more than a last layer.
  const bool evident = endsIn({"ArgMax", "Softmax", "LogSoftmax"}) ||
                       (channels == 1 && endsIn({"Sigmoid"})) ||
                       (channels > 1 && evidence.names() == channels) ||
                       (channels != 1 && channels != 3 && endsIn({"Conv", "ConvTranspose"}));
  if (asked == nullptr && !evident) return std::nullopt;
  const auto isProbability = [](float value) { return value >= 0 && value <= 1; };
  const bool logits = !hasLabels && !endsIn({"Softmax", "Sigmoid"}) &&
                      (endsIn({"Conv", "ConvTranspose"}) ||
                       !std::ranges::all_of(evidence.sample(map).values<float>(), isProbability));
  int64_t classes = std::max<int64_t>(channels, 2);
  if (hasLabels) {
    const Shape* scores =
        endsIn({"ArgMax"}) ? evidence.measurement.shapes.find(last->input(0)) : nullptr;
    const int64_t rank = scores == nullptr ? 0 : std::ssize(*scores);
    classes = rank == 0 ? 0 : (*scores)[(last->intAttribute("axis", 0) + rank) % rank];
  }
  return Head{.kind = &headKindNamed("semantic"),
              .sources = {map->name()},
              .classes = classes,
              .extras = {.task = Task::kSemantic},
              .channelsFirst = channelsFirst,
              .logits = logits};
}

}  // namespace graft::detect
