// RoIAlign on one map: MMCV's upright and rotated ops, NVIDIA's plugin, and the standard op.
#include "ops/roi/contract.h"
#include "ops/roi/roi_ops.h"

namespace graft::ops::roi {
namespace {

enum class Dialect : uint8_t { kMmcv, kMmcvRotated, kNvidia, kStandard };

template <Dialect kDialect>
class RoiAlign : public gpu::AnyDevice {
 public:
  explicit RoiAlign(const op::Attributes& attributes)
      : scale_(checkedFinite("spatial_scale", kRotated ? attributes.require<float>("spatial_scale")
                                                       : attributes.get("spatial_scale", 1.0F))) {
    if constexpr (kRotated) {
      rules_ = readRules(attributes, op::kAny, 0, attributes.require<bool>("aligned"));
      rules_.clockwise = attributes.require<bool>("clockwise");
    } else if constexpr (kDialect == Dialect::kMmcv) {
      rules_ = readRules(attributes, 7, 0, attributes.get("aligned", true));
      const bool largest = checkedChoice(attributes, "mode", {"avg", "max"}) == 1;
      if (largest) reduction_ = Reduction::kLargestSample;
    } else {
      readStandard(attributes);
    }
  }

  void operator()(op::Call& call) const {
    Floats floats(call, "X");
    const auto x = floats.input("X", {op::kAny, op::kAny, op::kAny, op::kAny});
    const auto rois = floats.input("rois", {op::kAny, kColumns});
    const int64_t count = rois.dim(0);
    const Integers images = kColumns == 4 ? Integers(call, "batch_indices", {count}) : Integers();
    const auto y = floats.output("Y", {count, x.dim(1), rules_.height, rules_.width});
    if (y.size() == 0) return;
    if (gpu::serves(call)) {
      const std::array maps = {gpuMap("X", x, scale_)};
      return gpu::launch(call, PoolJob{rules_, reduction_, kRotated, maps, rois.array, images.array,
                                       count, x.dim(0), x.dim(1), y.array});
    }

    Pooling job{{}, {}, {}, rules_.height, rules_.width, y.data()};
    job.addMaps("X", x);
    job.rois.reserve(static_cast<size_t>(count));
    for (int64_t i = 0; i < count; ++i) {
      const float* row = rois.data() + i * kColumns;
      const float* box = kColumns == 4 ? row : row + 1;
      job.rois.push_back({kRotated ? rules_.rotated(box, scale_) : rules_.upright(box, scale_),
                          kColumns == 4 ? checkedImage(images.values[i], i, x.dim(0))
                                        : checkedImage(*row, i, x.dim(0)),
                          i});
    }
    pool(call, job, reduction_, kRotated);
    floats.finish();
  }

 private:
  static constexpr bool kRotated = kDialect == Dialect::kMmcvRotated;
  static constexpr int64_t kColumns = 4 + (kDialect == Dialect::kMmcv ? 1 : 0) + (kRotated ? 2 : 0);

  void readStandard(const op::Attributes& attributes) {
    constexpr const char* kShift = "coordinate_transformation_mode";
    bool aligned = true;
    bool average = true;
    if constexpr (kDialect == Dialect::kNvidia) {
      aligned = checkedRange(kShift, attributes.get<int64_t>(kShift, 1), 0, 1) == 1;
      average = checkedRange("mode", attributes.get<int64_t>("mode", 1), 0, 1) == 1;
    } else {
      checkFormatVersion(attributes);
      aligned =
          checkedChoice(attributes, kShift, {"half_pixel", "output_half_pixel"}, "half_pixel") == 0;
      average = checkedChoice(attributes, "mode", {"avg", "max"}, "avg") == 0;
    }
    rules_ = readRules(attributes, 1, 0, aligned);
    if (aligned) rules_.minSize = -INFINITY;  // an inverted box is sampled backwards
    if (!average) reduction_ = Reduction::kLargestTap;
  }

  float scale_;
  Rules rules_;
  Reduction reduction_ = Reduction::kSum;
};

template <class T, class Index, int64_t kSize>
op::Signature signatureOf(const char* rois, std::string summary,
                          std::vector<op::AttributeNote> notes) {
  op::Signature signature{{op::port<T>("X", "[B,C,H,W]"), op::port<T>("rois", rois)},
                          {op::port<T>("Y", "[R,C,output_height,output_width]")},
                          [](op::Inference& in) { inferPooled<kSize>(in, "X"); },
                          std::move(summary),
                          std::move(notes)};
  if constexpr (!std::is_void_v<Index>) {
    signature.inputs.push_back(op::port<Index>("batch_indices", "[R]"));
  }
  return signature;
}

constexpr const char* kScale = "From the coordinates of a RoI to pixels of the map";
constexpr const char* kAligned = "Coordinates move by half a pixel. If not, a side is at least 1.";

template <class T, class Index>
void addNvidia(op::Registry& registry) {
  registry.add<RoiAlign<Dialect::kNvidia>>(
      {"", "TRT"}, "ROIAlign_TRT",
      signatureOf<T, Index, 1>(
          "[R,4]", "NVIDIA's plugin for the standard `RoiAlign`. A RoI is x1, y1, x2, y2.",
          ruleNotes(
              "1", "0",
              {{"spatial_scale", "1", kScale},
               {"mode", "1", "1 averages. 0 takes the largest weighted corner of any sample."},
               {"coordinate_transformation_mode", "1", kAligned}})));
}

template <class T>
void addFor(op::Registry& registry) {
  registry.add<RoiAlign<Dialect::kMmcv>>(
      {"mmdeploy", "mmcv"}, "MMCVRoiAlign",
      signatureOf<T, void, 7>("[R,5]", "Pools bilinear samples of each RoI: image, x1, y1, x2, y2.",
                              ruleNotes("7", "0",
                                        {{"spatial_scale", "1", kScale},
                                         {"mode", "", "`avg`, or `max` for the largest sample"},
                                         {"aligned", "1", kAligned}})));
  registry.add<RoiAlign<Dialect::kMmcvRotated>>(
      {"mmdeploy", "mmcv"}, "MMCVRoIAlignRotated",
      signatureOf<T, void, op::kAny>(
          "[R,6]", "Averages bilinear samples of each RoI: image, cx, cy, w, h, angle in radians.",
          ruleNotes("", "",
                    {{"spatial_scale", "", kScale},
                     {"aligned", "", kAligned},
                     {"clockwise", "", "A positive angle turns clockwise"}})));
  addNvidia<T, int32_t>(registry);
  addNvidia<T, int64_t>(registry);
  registry.add<RoiAlign<Dialect::kStandard>>(
      {"ai.graft"}, "RoiAlign",
      signatureOf<T, int64_t, 1>(
          "[R,4]", "The standard op of opset 16, as `--fuse` writes it.",
          ruleNotes("1", "0",
                    {{"spatial_scale", "1", kScale},
                     {"mode", "avg", "Or `max`"},
                     {"coordinate_transformation_mode", "half_pixel", "Or `output_half_pixel`"},
                     formatVersionNote()})));
}

}  // namespace

void addRoiAlign(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::roi
