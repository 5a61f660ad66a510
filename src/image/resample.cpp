#include "image/resample.h"

#include <algorithm>
#include <cmath>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::image::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kRowSlack>;

constexpr Floats kFloats;
constexpr hn::RebindToSigned<Floats> kInts;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

// One 32-bit gather fetches all three colours of a pixel, and one byte more.
void resizeRow(const uint8_t* row, const LinearResampler::Columns& columns, size_t count,
               int32_t* planes, size_t pitch) {
  const auto* words = reinterpret_cast<const int32_t*>(row);
  const auto byte = hn::Set(kInts, 0xFF);
  for (size_t x = 0; x < count; x += kLanes) {
    auto left = hn::GatherOffset(kInts, words, hn::LoadU(kInts, &columns.left[x]));
    auto right = hn::GatherOffset(kInts, words, hn::LoadU(kInts, &columns.right[x]));
    const auto leftWeight = hn::LoadU(kInts, &columns.leftWeight[x]);
    const auto rightWeight = hn::LoadU(kInts, &columns.rightWeight[x]);
    for (size_t c = 0; c < 3; ++c) {
      const auto sum = hn::Add(hn::Mul(hn::And(left, byte), leftWeight),
                               hn::Mul(hn::And(right, byte), rightWeight));
      hn::StoreU(hn::ShiftRight<4>(sum), kInts, planes + c * pitch + x);
      left = hn::ShiftRight<8>(left);
      right = hn::ShiftRight<8>(right);
    }
  }
}

void blendRows(const int32_t* upper, int32_t upperWeight, const int32_t* lower, int32_t lowerWeight,
               size_t count, float* out) {
  for (size_t x = 0; x < count; x += kLanes) {
    const auto term = [x](const int32_t* row, int32_t weight) HWY_ATTR {
      return hn::ShiftRight<16>(hn::Mul(hn::LoadU(kInts, row + x), hn::Set(kInts, weight)));
    };
    const auto quarters = hn::Add(term(upper, upperWeight), term(lower, lowerWeight));
    hn::StoreU(hn::ConvertTo(kFloats, hn::ShiftRight<2>(hn::Add(quarters, hn::Set(kInts, 2)))),
               kFloats, out + x);
  }
}

void normaliseRow(const float* pixels, size_t count, float mean, float deviation, ElementType type,
                  std::byte* out) {
  const auto store = [&](const auto& convert) HWY_ATTR {
    using Tag = hn::DFromV<decltype(convert(hn::Zero(kFloats)))>;
    auto* to = reinterpret_cast<hn::TFromD<Tag>*>(out);
    size_t x = 0;
    for (; x + kLanes <= count; x += kLanes) {
      hn::StoreU(convert(hn::LoadU(kFloats, pixels + x)), Tag(), to + x);
    }
    if (x < count) hn::StoreN(convert(hn::LoadU(kFloats, pixels + x)), Tag(), to + x, count - x);
  };
  const auto scaled = [&](hn::Vec<Floats> value) HWY_ATTR {
    return hn::Div(hn::Sub(value, hn::Set(kFloats, mean)), hn::Set(kFloats, deviation));
  };
  if (type == ElementType::kFloat) {
    store(scaled);
  } else if (type == ElementType::kHalf) {
    store([&](hn::Vec<Floats> value) HWY_ATTR {
      return hn::BitCast(hn::Rebind<uint16_t, Floats>(),
                         hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), scaled(value)));
    });
  } else {
    store([](hn::Vec<Floats> value) HWY_ATTR {
      return hn::DemoteTo(hn::Rebind<uint8_t, Floats>(), hn::NearestInt(value));
    });
  }
}

}  // namespace
}  // namespace graft::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::image {
namespace {

struct Taps {
  int first;
  int second;
  int32_t firstWeight;  // in 2048ths
  int32_t secondWeight;
};

Taps tapsAt(size_t index, const ResizeAxis& axis, bool mergeAtEdges) {
  const int sourceCount = axis.source;
  auto position =
      static_cast<float>((static_cast<double>(axis.first + index) + 0.5) * axis.step - 0.5);
  if (mergeAtEdges) position = std::clamp(position, 0.0F, static_cast<float>(sourceCount - 1));
  const auto first = static_cast<int>(std::floor(position));
  const float fraction = position - std::floor(position);
  const auto weight = [](float share) { return static_cast<int32_t>(std::lrint(share * 2048)); };
  return {std::clamp(first, 0, sourceCount - 1), std::clamp(first + 1, 0, sourceCount - 1),
          weight(1 - fraction), weight(fraction)};
}

}  // namespace

LinearResampler::LinearResampler(ImageView source, const ResizeAxis& x, const ResizeAxis& y)
    : source_(source), rows_(y), width_(x.count), pitch_(width_ + kRowSlack) {
  for (auto* list :
       {&columns_.left, &columns_.right, &columns_.leftWeight, &columns_.rightWeight}) {
    list->resize(pitch_);
  }
  for (size_t i = 0; i < width_; ++i) {
    const Taps taps = tapsAt(i, x, /*mergeAtEdges=*/true);
    columns_.left[i] = taps.first * 3;
    columns_.right[i] = taps.second * 3;
    columns_.leftWeight[i] = taps.firstWeight;
    columns_.rightWeight[i] = taps.secondWeight;
  }
  for (Cached& cached : cache_) cached.planes.resize(3 * pitch_);
}

const int32_t* LinearResampler::sourceRow(int y) {
  Cached& cached = cache_[y % 2];
  if (cached.y == y) return cached.planes.data();
  const uint8_t* pixels = source_.pixels + y * source_.stride;
  if (y == source_.height - 1) {  // the gather's extra byte would lie outside the picture
    const size_t length = size_t{3} * source_.width;
    lastRow_.resize(length + 1);
    std::copy_n(pixels, length, lastRow_.begin());
    pixels = lastRow_.data();
  }
  GRAFT_SIMD_DISPATCH(resizeRow)(pixels, columns_, width_, cached.planes.data(), pitch_);
  cached.y = y;
  return cached.planes.data();
}

void LinearResampler::row(int y, const std::array<float*, 3>& rgb) {
  const Taps taps = tapsAt(y, rows_, /*mergeAtEdges=*/false);
  const int32_t* upper = sourceRow(taps.first);
  const int32_t* lower = taps.secondWeight == 0 ? upper : sourceRow(taps.second);
  const auto blend = GRAFT_SIMD_DISPATCH(blendRows);
  for (size_t c = 0; c < 3; ++c) {
    blend(upper + c * pitch_, taps.firstWeight, lower + c * pitch_, taps.secondWeight, width_,
          rgb[c]);
  }
}

void normalise(const float* pixels, size_t count, float mean, float deviation, ElementType type,
               std::byte* out) {
  GRAFT_SIMD_DISPATCH(normaliseRow)(pixels, count, mean, deviation, type, out);
}

}  // namespace graft::image
#endif
