// MMDeploy's RoIAlign over a feature pyramid, upright and rotated.
#include <array>

#include "ops/roi/contract.h"
#include "ops/roi/roi_ops.h"

namespace graft::ops::roi {
namespace {

template <bool kRotated>
class MultiLevelRoiAlign : public gpu::AnyDevice {
 public:
  explicit MultiLevelRoiAlign(const op::Attributes& attributes)
      : rules_(readRules(attributes, 7, 2, attributes.get("aligned", false))),
        pyramid_{attributes.get("finest_scale", 56.0F),
                 checkedFinite("roi_scale_factor", attributes.get("roi_scale_factor", -1.0F))} {
    if (!(pyramid_.finestScale > 0)) {
      op::fail("the attribute 'finest_scale' is ", pyramid_.finestScale, "; expected over 0");
    }
    const auto whole = attributes.find<std::vector<int64_t>>("featmap_strides");
    if (whole) {
      for (const int64_t stride : *whole) strides_.push_back(static_cast<float>(stride));
    } else {
      strides_ = attributes.require<std::vector<float>>("featmap_strides");
    }
    for (const float stride : strides_) {
      if (!(stride > 0)) {
        op::fail("the attribute 'featmap_strides' has ", stride, "; expected over 0");
      }
    }
    if constexpr (kRotated) {
      rules_.clockwise = attributes.get("clockwise", false);
      rules_.minSize = 1;
    } else if (checkedRange("pool_mode", attributes.get<int64_t>("pool_mode", 1), 0, 1) == 0) {
      reduction_ = Reduction::kLargestSample;
    }
  }

  void operator()(op::Call& call) const {
    Floats floats(call, "rois");
    const auto rois = floats.input("rois", {op::kAny, kColumns});
    const auto maps = floats.inputs("maps");
    if (maps.empty() || maps.size() > strides_.size()) {
      op::fail("there are ", maps.size(), " maps, and ", strides_.size(), " in 'featmap_strides'");
    }
    for (const auto& map : maps) {
      if (map.rank() != 4 || map.dim(0) != maps[0].dim(0) || map.dim(1) != maps[0].dim(1)) {
        op::fail("the input 'maps' has the shape ", map.shape(),
                 "; expected [B,C,H,W], with the same B and C in all");
      }
    }
    const int64_t batch = maps[0].dim(0);
    const auto y = floats.output("Y", {rois.dim(0), maps[0].dim(1), rules_.height, rules_.width});
    if (y.size() == 0) return;
    if (gpu::serves(call)) {
      std::vector<GpuMap> levels(maps.size());
      for (size_t i = 0; i < maps.size(); ++i) levels[i] = gpuMap("maps", maps[i], 1 / strides_[i]);
      return gpu::launch(call, PoolJob{rules_,
                                       reduction_,
                                       kRotated,
                                       levels,
                                       rois.array,
                                       {},
                                       rois.dim(0),
                                       batch,
                                       y.dim(1),
                                       y.array,
                                       pyramid_});
    }

    Pooling job{{}, {}, {}, rules_.height, rules_.width, y.data()};
    for (const auto& map : maps) job.addMaps("maps", map);
    job.rois.reserve(static_cast<size_t>(rois.dim(0)));
    for (int64_t i = 0; i < rois.dim(0); ++i) {
      const float* row = rois.data() + i * kColumns;
      const int32_t level = pyramid_.levelOf(row + 1, kRotated, static_cast<int32_t>(maps.size()));
      job.rois.push_back({regionOf(row + 1, 1 / strides_[level]),
                          level * batch + checkedImage(*row, i, batch), i});
    }
    pool(call, job, reduction_, kRotated);
    floats.finish();
  }

 private:
  static constexpr int64_t kColumns = kRotated ? 6 : 5;

  Region regionOf(const float* numbers, float scale) const {
    std::array<float, kColumns - 1> box;
    std::copy_n(numbers, box.size(), box.begin());
    pyramid_.grow(box.data(), kRotated);
    return kRotated ? rules_.rotated(box.data(), scale) : rules_.upright(box.data(), scale);
  }

  Rules rules_;
  Pyramid pyramid_;
  std::vector<float> strides_;
  Reduction reduction_ = Reduction::kSum;
};

template <class T>
op::Signature signatureOf(const char* rois, std::string summary, const op::AttributeNote& own) {
  return {
      {op::port<T>("rois", rois), op::variadicPort<T>("maps", "[B,C,H,W]")},
      {op::port<T>("Y", "[R,C,output_height,output_width]")},
      [](op::Inference& in) { inferPooled<7>(in, "maps"); },
      std::move(summary),
      ruleNotes("7", "2",
                {{"featmap_strides", "", "Of each map"},
                 {"finest_scale", "56", "A RoI takes map log2(sqrt(area) / this), rounded down"},
                 {"roi_scale_factor", "-1", "If positive, a RoI grows by it about its centre"},
                 {"aligned", "0", "Coordinates move by half a pixel"},
                 own})};
}

template <class T>
void addFor(op::Registry& registry) {
  registry.add<MultiLevelRoiAlign<false>>(
      {"mmdeploy"}, "MMCVMultiLevelRoiAlign",
      signatureOf<T>("[R,5]", "`MMCVRoiAlign` on the map that suits the size of each RoI.",
                     {"pool_mode", "1", "1 averages, and 0 takes the largest sample"}));
  registry.add<MultiLevelRoiAlign<true>>(
      {"mmdeploy"}, "MMCVMultiLevelRotatedRoiAlign",
      signatureOf<T>(
          "[R,6]",
          "`MMCVRoIAlignRotated` on the map that suits the size of each RoI. A side is at "
          "least one pixel of the map, aligned or not.",
          {"clockwise", "0", "A positive angle turns clockwise"}));
}

}  // namespace

void addMultiLevelRoiAlign(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::roi
