// Picture files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "image/image.h"

namespace graft::image {

/// The format is told from the bytes: JPEG, PNG, WebP or BMP, and for a file also TIFF. The
/// result is upright RGB; alpha is ignored, as in OpenCV.
Image decode(std::string_view bytes);
Image readImage(const std::filesystem::path& path);

/// The numbers in a grey or palette PNG file, row by row.
struct LabelMap {
  int width, height;
  std::vector<uint16_t> labels;
};

LabelMap readLabelMap(const std::filesystem::path& path);

/// Writes PNG if the name ends in .png, else JPEG.
void writeImage(ImageView image, const std::filesystem::path& path);

/// A picture as it is stored, and its EXIF block from the TIFF header on.
struct Stored {
  Image image;
  std::string exif;
};

Stored decodeBmp(std::string_view bytes);
Stored decodeJpeg(std::string_view bytes);
Stored decodePng(std::string_view bytes);
Stored decodeWebp(std::string_view bytes);
Image readTiff(const std::filesystem::path& path);
std::string encodeJpeg(ImageView image);
std::string encodePng(ImageView image);

}  // namespace graft::image
