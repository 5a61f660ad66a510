#include "c_api/images.h"

#include <cstdlib>

#include "c_api/status.h"
#include "c_api/values.h"
#include "image/codecs.h"

namespace graft::c_api {
namespace {

// Constant offsets let the compiler vectorise the loop.
template <int kBytes, int kRed, int kGreen, int kBlue>
void convertRow(const uint8_t* __restrict from, uint8_t* __restrict to, int width) {
  for (int x = 0; x < width; ++x, from += kBytes, to += 3) {
    to[0] = from[kRed];
    to[1] = from[kGreen];
    to[2] = from[kBlue];
  }
}

struct PixelFormat {
  int64_t bytes;
  void (*rowToRgb)(const uint8_t* from, uint8_t* to, int width);
};

PixelFormat pixelFormatOf(graft_pixel_format format) {
  switch (format) {
    case GRAFT_PIXEL_RGB:
      return {3, convertRow<3, 0, 1, 2>};
    case GRAFT_PIXEL_BGR:
      return {3, convertRow<3, 2, 1, 0>};
    case GRAFT_PIXEL_RGBA:
      return {4, convertRow<4, 0, 1, 2>};
    case GRAFT_PIXEL_BGRA:
      return {4, convertRow<4, 2, 1, 0>};
    case GRAFT_PIXEL_GRAY:
      return {1, convertRow<1, 0, 0, 0>};
    default:
      throw badInput("`format` is {}", format).expected("a GRAFT_PIXEL_ constant");
  }
}

void checkImage(const graft_image& given) {
  required(given.pixels, "pixels");
  if (given.width < 1 || given.height < 1 || given.width > image::kMaxPixels / given.height) {
    throw badInput("it has {}x{} pixels", given.width, given.height)
        .expected(fmt::format("at least 1x1, and at most {} in all", image::kMaxPixels));
  }
  const int64_t rowBytes = pixelFormatOf(given.format).bytes * given.width;
  if (std::abs(int64_t{given.stride}) < rowBytes) {
    throw badInput("`stride` is {}", given.stride)
        .expected(fmt::format("at least {}, the bytes of a row of {} pixels in this format",
                              rowBytes, given.width));
  }
}

struct DecodedImage : graft_image {
  image::Image decoded;
};

}  // namespace

std::span<const graft_image> checkedImages(const graft_image* images, int32_t count) {
  const std::span all(&required(images, "images"), count);
  for (size_t i = 0; i < all.size(); ++i) {
    naming(fmt::format("image {}", i), [&] { checkImage(all[i]); });
  }
  return all;
}

ImageView asRgb(const graft_image& source, image::Image& copy) {
  if (source.format == GRAFT_PIXEL_RGB && source.stride > 0) {
    return {source.pixels, source.width, source.height, static_cast<size_t>(source.stride)};
  }
  copy = image::Image(source.width, source.height);
  const PixelFormat format = pixelFormatOf(source.format);
  for (int y = 0; y < source.height; ++y) {
    format.rowToRgb(source.pixels + ptrdiff_t{y} * source.stride, copy.pixel(0, y), source.width);
  }
  return copy.view();
}

}  // namespace graft::c_api

graft_status graft_image_read(const char* path, graft_image** image, graft_error** error) {
  using namespace graft::c_api;
  return guarded(error, [&] {
    graft_image*& result = cleared(image, "image");
    graft::image::Image decoded = graft::image::readImage(requiredPath(path, "path"));
    const graft::ImageView view = decoded.view();
    result = new DecodedImage{
        {view.pixels, view.width, view.height, static_cast<int32_t>(view.stride), GRAFT_PIXEL_RGB},
        std::move(decoded)};
  });
}

void graft_image_free(graft_image* image) {
  delete static_cast<graft::c_api::DecodedImage*>(image);
}
