#include "image/codecs.h"

#include <libexif/exif-data.h>

#include <array>
#include <fstream>
#include <memory>

#include "support/error.h"
#include "support/files.h"

namespace graft::image {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 30;

int orientationOf(const std::string& exif) {
  if (exif.empty()) return 1;
  const std::string block = std::string("Exif\0\0", 6) + exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()),
                              static_cast<unsigned>(block.size())),
      exif_data_unref);
  if (!data) return 1;
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* format;
};

// The first that matches counts.
constexpr auto kOtherFormats = std::to_array<Signature>({
    {8, "AVI ", "a video (AVI)"},
    {4, "ftypavi", "AVIF"},
    {4, "ftyphe", "HEIF"},
    {4, "ftypmif1", "HEIF"},
    {4, "ftypmsf1", "HEIF"},
    {4, "ftypcrx", "a camera's raw file"},
    {4, "ftyp", "a video (MP4 or QuickTime)"},
    {0, "\x1A\x45\xDF\xA3", "a video (Matroska or WebM)"},
    {0, {"\0\0\1\xBA", 4}, "a video (MPEG)"},
    {0, "\x30\x26\xB2\x75", "a video (WMV)"},
    {0, "FLV\1", "a video (FLV)"},
    {0, "GIF8", "GIF"},
    {4, "jP  ", "JPEG 2000"},
    {4, "JXL ", "JPEG XL"},
    {0, "\xFF\x0A", "JPEG XL"},
    {0, "P5", "PGM"},
    {0, "P6", "PPM"},
});

[[noreturn]] void refuseFormat(std::string_view start) {
  constexpr const char* kKnown = "JPEG, PNG, WebP, TIFF or BMP";
  if (start.empty()) throw badInput("the file is empty");
  for (const auto& [offset, bytes, format] : kOtherFormats) {
    if (start.size() > offset && start.substr(offset).starts_with(bytes)) {
      throw badInput("it is {}, not {}", format, kKnown);
    }
  }
  throw badInput("it is no {} file", kKnown);
}

auto* decoderFor(std::string_view start) {
  if (start.starts_with("\xFF\xD8")) return decodeJpeg;
  if (start.starts_with("\x89PNG")) return decodePng;
  if (start.size() >= 12 && start.substr(8).starts_with("WEBP")) return decodeWebp;
  if (start.starts_with("BM")) return decodeBmp;
  refuseFormat(start);
}

}  // namespace

Image decode(std::string_view bytes) {
  Stored stored = decoderFor(bytes)(bytes);
  return upright(std::move(stored.image), orientationOf(stored.exif));
}

Image readImage(const std::filesystem::path& path) {
  const auto located = [&](const auto& step) {
    try {
      return step();
    } catch (const Error& error) {
      throw badInput("cannot decode {}: {}", path.string(), error.message());
    }
  };
  // A video is told by its start, however large it is.
  std::string bytes(std::min<uint64_t>(sizeOfFile(path), 16), '\0');
  if (std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    if (bytes.starts_with("II") || bytes.starts_with("MM")) {
      return located([&] { return readTiff(path); });
    }
    located([&] { return decoderFor(bytes); });
  }
  bytes = readFile(path, kMaxFileBytes);
  return located([&] { return decode(bytes); });
}

void writeImage(ImageView image, const std::filesystem::path& path) {
  AtomicFile file(path);
  file.write(extensionOf(path) == ".png" ? encodePng(image) : encodeJpeg(image));
  file.commit(/*durable=*/false);
}

}  // namespace graft::image
