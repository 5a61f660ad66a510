#include <tiffio.h>

#include <array>
#include <cstdio>
#include <memory>

#include "image/codecs.h"
#include "support/error.h"

namespace graft::image {
namespace {

int keepFirstError(TIFF* /*tiff*/, void* kept, const char* /*module*/, const char* format,
                   va_list arguments) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  if (auto& error = *static_cast<std::string*>(kept); error.empty()) error = text.data();
  return 1;
}

int ignoreWarning(TIFF* /*tiff*/, void* /*data*/, const char* /*module*/, const char* /*format*/,
                  va_list /*arguments*/) {
  return 1;
}

// Thumbnails and the levels of a pyramid are no pages.
void requireOnePage(TIFF* tiff) {
  while (TIFFReadDirectory(tiff) != 0) {
    uint32_t kind = 0;
    TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind);
    if ((kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0) {
      throw badInput("it has several pages; `tiffsplit` gives a file for each");
    }
  }
}

}  // namespace

Image readTiff(const std::filesystem::path& path) {
  std::string error;
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
      TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keepFirstError, &error);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), ignoreWarning, nullptr);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * kMaxPixels);
#ifdef _WIN32
  const auto open = TIFFOpenWExt;
#else
  const auto open = TIFFOpenExt;
#endif
  const std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff(open(path.c_str(), "rm", options.get()),
                                                         TIFFClose);
  if (!tiff) throw badInput("{}", error);
  uint32_t width = 0;
  uint32_t height = 0;
  uint16_t orientation = ORIENTATION_TOPLEFT;
  uint32_t kind = 0;
  TIFFGetField(tiff.get(), TIFFTAG_IMAGEWIDTH, &width);
  TIFFGetField(tiff.get(), TIFFTAG_IMAGELENGTH, &height);
  TIFFGetField(tiff.get(), TIFFTAG_ORIENTATION, &orientation);
  TIFFGetField(tiff.get(), TIFFTAG_SUBFILETYPE, &kind);
  if ((kind & FILETYPE_REDUCEDIMAGE) != 0) {
    throw badInput("it starts with a thumbnail, as a camera's raw file does");
  }
  Image image(width, height);
  std::vector<uint32_t> pixels(size_t{width} * height);
  // Asked for the file's own orientation, libtiff mirrors nothing. It cannot transpose.
  if (TIFFReadRGBAImageOriented(tiff.get(), width, height, pixels.data(), orientation, 1) == 0) {
    throw badInput("{}", error.empty() ? "it is damaged" : error);
  }
  requireOnePage(tiff.get());
  uint8_t* out = image.pixel(0, 0);
  for (const uint32_t pixel : pixels) {
    for (const uint32_t value : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)}) {
      *out++ = static_cast<uint8_t>(value);
    }
  }
  return upright(std::move(image), orientation);
}

}  // namespace graft::image
