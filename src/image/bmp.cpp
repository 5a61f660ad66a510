// libjpeg-turbo reads BMP too, but only by a file name that Windows takes in its code page.
#include <algorithm>

#include "image/codecs.h"
#include "support/bytes.h"
#include "support/error.h"

namespace graft::image {
namespace {

constexpr size_t kFileHeader = 14;

struct BmpHeader {
  int64_t width;
  int64_t height;  // negative if the top row comes first
  unsigned bits;
  size_t paletteEntryBytes;
  uint32_t colours;  // 0 for all that the bits allow
};

// Bit fields count as no compression where they say what is usual: blue, green, red, and alpha.
bool isUncompressed(std::string_view bytes, unsigned bits) {
  constexpr uint32_t kBitFields = 3;
  const auto compression = littleEndian<uint32_t>(bytes, 30);
  return compression == 0 ||
         (compression == kBitFields && bits == 32 &&
          littleEndian<uint32_t>(bytes, 54) == 0xFF0000 &&
          littleEndian<uint32_t>(bytes, 58) == 0xFF00 && littleEndian<uint32_t>(bytes, 62) == 0xFF);
}

BmpHeader bmpHeaderOf(std::string_view bytes, uint32_t size) {
  if (size == 12) {  // OS/2
    return {littleEndian<uint16_t>(bytes, 18), littleEndian<uint16_t>(bytes, 20),
            littleEndian<uint16_t>(bytes, 24), 3, 0};
  }
  if (size < 40 || size > 124) throw badInput("its BMP header is damaged");
  const auto bits = littleEndian<uint16_t>(bytes, 28);
  if (!isUncompressed(bytes, bits)) throw badInput("it is a compressed BMP; save it as PNG");
  return {littleEndian<int32_t>(bytes, 18), littleEndian<int32_t>(bytes, 22), bits, 4,
          littleEndian<uint32_t>(bytes, 46)};
}

}  // namespace

Stored decodeBmp(std::string_view bytes) {
  const auto headerSize = littleEndian<uint32_t>(bytes, kFileHeader);
  const auto [width, signedHeight, bits, entryBytes, colours] = bmpHeaderOf(bytes, headerSize);
  const bool indexed = bits == 1 || bits == 4 || bits == 8;
  if (!indexed && bits != 24 && bits != 32) {
    throw badInput("it is a BMP of {} bits a pixel; save it as PNG", bits);
  }
  if (width < 1) throw badInput("its BMP header is damaged");
  const int64_t height = std::abs(signedHeight);
  const uint64_t stride = (static_cast<uint64_t>(width) * bits + 31) / 32 * 4;
  const std::string_view rows =
      slice(bytes, littleEndian<uint32_t>(bytes, 10), std::min(stride, bytes.size()) * height);
  const std::string_view palette = indexed
                                       ? slice(bytes, kFileHeader + headerSize,
                                               entryBytes * (colours != 0 ? colours : 1U << bits))
                                       : "";
  Image image(width, height);
  for (int y = 0; y < height; ++y) {
    const char* row = slice(rows, stride * (signedHeight < 0 ? y : height - 1 - y), stride).data();
    uint8_t* out = image.pixel(0, y);
    for (int64_t bit = 0; bit < width * bits; bit += bits) {
      const char* bgr = row + bit / 8;
      if (indexed) {
        const size_t index =
            static_cast<uint8_t>(*bgr) >> (8 - bits - bit % 8) & ((1U << bits) - 1);
        if (index * entryBytes >= palette.size()) throw badInput("a pixel is not in its palette");
        bgr = &palette[index * entryBytes];
      }
      for (const int channel : {2, 1, 0}) *out++ = static_cast<uint8_t>(bgr[channel]);
    }
  }
  return {std::move(image), ""};
}

}  // namespace graft::image
