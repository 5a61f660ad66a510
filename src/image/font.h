#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): FreeType's names
struct FT_FaceRec_;
struct FT_LibraryRec_;
// NOLINTEND(readability-identifier-naming)

namespace graft::image {

/// A line of text as coverage from 0 to 255, row by row.
struct TextMask {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> coverage;
};

/// Renders UTF-8 text. One thread at a time.
class Font {
 public:
  /// A TrueType or OpenType file, or the built-in font if the path is empty.
  explicit Font(const std::filesystem::path& file = {});

  /// Whether the font has a glyph for every character.
  bool covers(std::string_view text) const;
  TextMask render(std::string_view text, int pixelSize);

 private:
  std::shared_ptr<FT_LibraryRec_> library_;
  std::shared_ptr<FT_FaceRec_> face_;
};

}  // namespace graft::image
