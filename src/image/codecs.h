// JPEG and PNG files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "image/image.h"

namespace graft::image {

/// The format is told from the bytes. The result is upright RGB; alpha is ignored, as in OpenCV.
Image decode(std::string_view bytes);
Image readImage(const std::filesystem::path& path);

/// Writes PNG if the name ends in .png, else JPEG.
void writeImage(ImageView image, const std::filesystem::path& path);

/// A picture as it is stored, and its EXIF block from the TIFF header on.
struct Stored {
  Image image;
  std::string exif;
};

Stored decodeJpeg(std::string_view bytes);
Stored decodePng(std::string_view bytes);
std::string encodeJpeg(ImageView image);
std::string encodePng(ImageView image);

}  // namespace graft::image
