#include <turbojpeg.h>

#include <algorithm>
#include <memory>

#include "image/codecs.h"
#include "support/error.h"

namespace graft::image {

Image readBmp(const std::filesystem::path& path) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> codec(tj3Init(TJINIT_COMPRESS), tj3Destroy);
  if (!codec) throw std::bad_alloc();
  tj3Set(codec.get(), TJPARAM_MAXPIXELS, kMaxPixels);
  int width = 0;
  int height = 0;
  int format = TJPF_RGB;
  const std::unique_ptr<uint8_t, decltype(&tj3Free)> pixels(
      tj3LoadImage8(codec.get(), path.string().c_str(), &width, 1, &height, &format), tj3Free);
  if (!pixels) throw badInput("{}", tj3GetErrorStr(codec.get()));
  Image image(width, height);
  std::copy_n(pixels.get(), size_t{3} * width * height, image.pixel(0, 0));
  return image;
}

}  // namespace graft::image
