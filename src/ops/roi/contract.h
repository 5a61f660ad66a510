// Checks that the RoIAlign ops share.
#pragma once

#include "ops/common/contract.h"
#include "ops/roi/gpu.h"
#include "ops/roi/pool.h"

namespace graft::ops::roi {

/// `size` and `ratio` are the defaults. Where `size` is kAny, both must be given.
inline Rules readRules(const op::Attributes& attributes, int64_t size, int64_t ratio,
                       bool aligned) {
  const auto read = [&](const char* name, int64_t fallback, int64_t low) {
    const auto value =
        size == op::kAny ? attributes.require<int64_t>(name) : attributes.get(name, fallback);
    return static_cast<int32_t>(checkedRange(name, value, low, 1024));
  };
  return {.height = read("output_height", size, 1),
          .width = read("output_width", size, 1),
          .ratio = std::max(read("sampling_ratio", ratio, -1), 0),
          .shift = aligned ? 0.5F : 0,
          .minSize = aligned ? 0.0F : 1};
}

inline std::vector<op::AttributeNote> ruleNotes(const char* size, const char* ratio,
                                                std::initializer_list<op::AttributeNote> more) {
  std::vector<op::AttributeNote> notes = {
      {"output_height", size, "Bins down, up to 1024"},
      {"output_width", size, "Bins across, up to 1024"},
      {"sampling_ratio", ratio, "Samples per bin and axis; 0 for the bin's size, rounded up"}};
  notes.insert(notes.end(), more);
  return notes;
}

template <class T>
size_t checkedImage(T index, int64_t roi, int64_t batch) {
  if (!(index > -1 && index < static_cast<T>(batch))) {
    op::fail("RoI ", roi, " has the batch index ", index, "; the batch has ", batch, " images");
  }
  return static_cast<size_t>(index);
}

inline GpuMap gpuMap(std::string_view name, const FloatTensor<const float>& map, float scale) {
  checkedPixels(name, map.shape());
  return {map.array, static_cast<int32_t>(map.dim(2)), static_cast<int32_t>(map.dim(3)), scale};
}

template <int64_t kSize>
void inferPooled(op::Inference& in, std::string_view map) {
  in.set("Y", {in.dim("rois", 0), in.dim(map, 1), in.size("output_height", kSize),
               in.size("output_width", kSize)});
}

}  // namespace graft::ops::roi
