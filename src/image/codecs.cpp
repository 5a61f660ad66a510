#include "image/codecs.h"

#include <libexif/exif-data.h>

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

const char* otherFormat(std::string_view bytes) {
  if (bytes.starts_with("RIFF")) return "WebP";
  if (bytes.starts_with("GIF8")) return "GIF";
  if (bytes.starts_with("BM")) return "BMP";
  if (bytes.starts_with("II*") || bytes.starts_with(std::string_view("MM\0*", 4))) return "TIFF";
  if (bytes.size() > 8 && bytes.substr(4, 4) == "ftyp") return "HEIF, AVIF or video";
  return nullptr;
}

}  // namespace

Image decode(std::string_view bytes) {
  const bool jpeg = bytes.starts_with("\xFF\xD8");
  if (!jpeg && !bytes.starts_with("\x89PNG")) {
    if (bytes.empty()) throw badInput("the file is empty");
    if (const char* format = otherFormat(bytes)) {
      throw badInput("it is {}, not JPEG or PNG", format);
    }
    throw badInput("it is neither JPEG nor PNG");
  }
  Stored stored = jpeg ? decodeJpeg(bytes) : decodePng(bytes);
  return upright(std::move(stored.image), orientationOf(stored.exif));
}

Image readImage(const std::filesystem::path& path) {
  const std::string bytes = readFile(path, kMaxFileBytes);
  try {
    return decode(bytes);
  } catch (const Error& error) {
    throw badInput("cannot decode {}: {}", path.string(), error.message());
  }
}

void writeImage(ImageView image, const std::filesystem::path& path) {
  AtomicFile file(path);
  file.write(extensionOf(path) == ".png" ? encodePng(image) : encodeJpeg(image));
  file.commit(/*durable=*/false);
}

}  // namespace graft::image
