// libpng's error callback throws, as libjpeg's does in jpeg.cpp.
#include <png.h>
#include <zlib.h>

#include <cstring>

#include "image/codecs.h"
#include "support/error.h"
#include "support/files.h"

namespace graft::image {
namespace {

[[noreturn]] void throwError(png_structp /*png*/, png_const_charp message) {
  throw badInput("{}", message);
}

void ignoreWarning(png_structp /*png*/, png_const_charp /*message*/) {}

void readBytes(png_structp png, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) throw badInput("the file is cut short");
  std::memcpy(out, rest.data(), count);
  rest.remove_prefix(count);
}

void appendBytes(png_structp png, png_bytep bytes, size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(bytes), count);
}

struct Reader {
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throwError, ignoreWarning);
  png_infop info = png_create_info_struct(png);
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
};

struct Writer {
  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, throwError, ignoreWarning);
  png_infop info = png_create_info_struct(png);
  ~Writer() { png_destroy_write_struct(&png, &info); }
};

}  // namespace

Stored decodePng(std::string_view bytes) {
  const Reader reader;
  const auto [png, info] = std::pair(reader.png, reader.info);
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &bytes, readBytes);
  png_read_info(png, info);
  Stored stored{Image(png_get_image_width(png, info), png_get_image_height(png, info)), ""};

  png_set_expand(png);
  png_set_scale_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < stored.image.height(); ++y) {
      png_read_row(png, stored.image.pixel(0, y), nullptr);
    }
  }
  if (!bytes.empty()) png_read_end(png, info);  // EXIF may follow the pixels

  png_bytep exif = nullptr;
  png_uint_32 length = 0;
  if (png_get_eXIf_1(png, info, &length, &exif) != 0) {
    stored.exif.assign(reinterpret_cast<const char*>(exif), length);
  }
  return stored;
}

LabelMap readLabelMap(const std::filesystem::path& path) {
  const std::string file = readFile(path, 4 * kMaxPixels);
  return naming(path.string(), [&] {
    std::string_view bytes = file;
    const Reader reader;
    const auto [png, info] = std::pair(reader.png, reader.info);
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, &bytes, readBytes);
    png_read_info(png, info);
    const Image size(png_get_image_width(png, info), png_get_image_height(png, info));
    png_set_packing(png);
    png_set_strip_alpha(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    const size_t stride = png_get_rowbytes(png, info);
    std::vector<uint8_t> rows(stride * size.height());
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < size.height(); ++y) png_read_row(png, &rows[y * stride], nullptr);
    }
    const size_t depth = png_get_bit_depth(png, info) / 8;
    const size_t step = depth * png_get_channels(png, info);
    LabelMap map{size.width(), size.height(), {}};
    for (const uint8_t* at = rows.data(); at != rows.data() + rows.size(); at += step) {
      if (!std::equal(at + depth, at + step, at)) {
        throw badInput("it has colours").expected("the numbers of classes, as grey or a palette");
      }
      map.labels.push_back(static_cast<uint16_t>(depth == 1 ? at[0] : at[0] << 8 | at[1]));
    }
    return map;
  });
}

std::string encodePng(ImageView image) {
  std::string bytes;
  const Writer writer;
  if (writer.info == nullptr) throw std::bad_alloc();
  png_set_write_fn(writer.png, &bytes, appendBytes, [](png_structp) {});
  png_set_IHDR(writer.png, writer.info, image.width, image.height, 8, PNG_COLOR_TYPE_RGB,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  // The defaults would take longer than the detection.
  png_set_filter(writer.png, 0, PNG_FILTER_SUB);
  png_set_compression_level(writer.png, 1);
  png_set_compression_strategy(writer.png, Z_RLE);
  png_write_info(writer.png, writer.info);
  for (int y = 0; y < image.height; ++y) png_write_row(writer.png, image.pixels + y * image.stride);
  png_write_end(writer.png, nullptr);
  return bytes;
}

}  // namespace graft::image
