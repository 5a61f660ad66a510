// How a picture becomes a network's input. docs/preprocessing.md explains each field.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace graft::image {

/// The most pixels along one side of a network's input.
inline constexpr int64_t kLargestSide = 1 << 15;

struct Size {
  int64_t height = 640;
  int64_t width = 640;
  bool operator==(const Size&) const = default;
};

/// How a picture of any shape fills the input.
enum class Fit : uint8_t {
  kCentre,   ///< whole, with the rest padded on both sides, as in Ultralytics
  kTopLeft,  ///< whole, with the rest padded below and on the right, as in YOLOX
  kStretch,
  kCrop,          ///< its middle is cut out, and then resized
  kShortestEdge,  ///< it is resized to cover the input, and then its middle is cut out
  kNone,          ///< the model takes the picture as it is
};

/// Pillow's filters grow with the reduction, which smooths; of OpenCV's, only `area` does.
enum class Interpolation : uint8_t {
  kOpenCvLinear,
  kOpenCvCubic,
  kOpenCvNearest,
  kOpenCvArea,
  kOpenCvLanczos,
  kPillowBilinear,
  kPillowBicubic,
  kPillowNearest,
  kPillowBox,
  kPillowHamming,
  kPillowLanczos,
};

enum class Rounding : uint8_t {
  kDown,
  kNearest,  ///< halves go to the even number, as in Python
  /// For sizes: to the nearest, but pixels are sampled by the unrounded factor, as when cv2.resize
  /// gets fx and fy.
  kKeepFactor,
};

/// The names in the metadata, in the order of each enum.
inline constexpr auto kFitNames = std::to_array<std::string_view>(
    {"centre", "top-left", "stretch", "crop", "shortest-edge", "none"});
inline constexpr auto kInterpolationNames = std::to_array<std::string_view>(
    {"opencv-linear", "opencv-cubic", "opencv-nearest", "opencv-area", "opencv-lanczos",
     "pillow-bilinear", "pillow-bicubic", "pillow-nearest", "pillow-box", "pillow-hamming",
     "pillow-lanczos"});
inline constexpr auto kRoundingNames =
    std::to_array<std::string_view>({"down", "nearest", "keep-factor"});

using PerChannel = std::array<float, 3>;

/// Each value of the input is (pixel - mean) / deviation.
struct Preprocess {
  Fit fit = Fit::kCentre;
  Interpolation interpolation = Interpolation::kOpenCvLinear;
  /// The input's size over the size that the picture is fitted to. What sticks out is cut off.
  float crop = 1;
  /// Of the resized picture's sides, and of the place where it is cut.
  Rounding sizeRounding = Rounding::kNearest;
  Rounding cropRounding = Rounding::kDown;

  /// If it is above 0 and the model leaves its size open, the input is the resized picture, padded
  /// to a multiple of this.
  int64_t multiple = 0;
  /// With `multiple`: the shorter side gets this length, unless the longer would exceed
  /// `longestEdge`. Each may be 0; without the first, the picture is fitted to the usual input.
  int64_t shortestEdge = 0;
  int64_t longestEdge = 0;

  bool bgr = false;
  /// Pixel values, in the network's channel order.
  PerChannel pad = {114, 114, 114};
  PerChannel mean = {0, 0, 0};
  PerChannel deviation = {255, 255, 255};

  bool operator==(const Preprocess&) const = default;

  /// Whether parts of a picture may be cut off.
  bool crops() const { return crop < 1 || fit == Fit::kCrop || fit == Fit::kShortestEdge; }
};

/// Throws unless its numbers can be used.
void requireValid(const Preprocess& preprocess);

/// Like "shortest-edge, crop 0.875, pillow-bilinear, RGB, mean 127.5, std 127.5".
std::string inWords(const Preprocess& preprocess);
/// One number if the three are equal.
std::string inWords(const PerChannel& colour);

}  // namespace graft::image
