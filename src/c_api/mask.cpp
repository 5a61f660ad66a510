// From a mask's run-length code to its pixels.
#include <numeric>

#include "c_api/status.h"
#include "c_api/values.h"

graft_status graft_mask_decode(const graft_mask* mask, uint8_t* pixels, int64_t size,
                               graft_error** error) {
  using namespace graft::c_api;
  return guarded(error, [&] {
    const auto [first, count, width, height] = required(mask, "mask");
    required(pixels, "pixels");
    const std::span runs(&required(first, "runs"), std::max(count, 0));
    const int64_t area = int64_t{width} * height;
    if (width < 1 || height < 1 || std::accumulate(runs.begin(), runs.end(), int64_t{0}) != area) {
      throw graft::badInput("the mask's runs do not add up to {}x{} pixels", width, height);
    }
    if (size < area) {
      throw graft::badInput("`size` is {}", size)
          .expected(fmt::format("at least {}, for a mask of {}x{} pixels", area, width, height));
    }
    std::fill_n(pixels, area, 0);
    int64_t at = 0;
    for (size_t run = 0; run < runs.size(); at += runs[run++]) {
      if (run % 2 == 0) continue;
      for (int64_t i = at; i < at + runs[run]; ++i) pixels[i % height * width + i / height] = 255;
    }
  });
}
