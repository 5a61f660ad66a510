#include "image/font.h"

#include <ft2build.h>
#include FT_FREETYPE_H

#include <algorithm>
#include <cstring>
#include <fstream>

#include "support/error.h"
#include "support/text.h"

namespace graft::image {
namespace {

// The font is part of the program, so labels need no font on the user's machine.
// NOLINTNEXTLINE(modernize-avoid-c-arrays): CMake writes the bytes, however many they are.
constexpr FT_Byte kBuiltInFont[] = {
#include "font_bytes.inc"
};

// FreeType opens a file by a name that Windows takes in its code page, so it gets a stream.
struct FontFile {
  explicit FontFile(const std::filesystem::path& path) : file(path, std::ios::binary) {
    std::error_code ignored;
    stream.size = static_cast<FT_ULong>(std::filesystem::file_size(path, ignored));
    stream.descriptor.pointer = &file;
    stream.read = [](FT_Stream self, FT_ULong at, FT_Byte* bytes, FT_ULong count) -> FT_ULong {
      auto& from = *static_cast<std::ifstream*>(self->descriptor.pointer);
      from.clear();
      from.seekg(static_cast<std::streamoff>(at));
      if (count == 0) return at > self->size ? 1 : 0;  // a seek, which gives its error
      return from.read(reinterpret_cast<char*>(bytes), static_cast<std::streamsize>(count))
          .gcount();
    };
  }

  std::ifstream file;
  FT_StreamRec stream{};
};

}  // namespace

Font::Font(const std::filesystem::path& file) {
  FT_Library library = nullptr;
  if (FT_Init_FreeType(&library) != 0) throw std::bad_alloc();
  library_.reset(library, FT_Done_FreeType);
  FT_Face face = nullptr;
  const auto source = file.empty() ? nullptr : std::make_shared<FontFile>(file);
  const FT_Open_Args arguments =
      source ? FT_Open_Args{.flags = FT_OPEN_STREAM, .stream = &source->stream}
             : FT_Open_Args{.flags = FT_OPEN_MEMORY,
                            .memory_base = kBuiltInFont,
                            .memory_size = sizeof(kBuiltInFont)};
  const FT_Error error = FT_Open_Face(library, &arguments, 0, &face);
  if (error == 0) face_.reset(face, [source](FT_Face done) { FT_Done_Face(done); });
  if (error != 0 || !FT_IS_SCALABLE(face)) {
    throw badInput("{} cannot be read as a TrueType or OpenType font", file.string());
  }
}

bool Font::covers(std::string_view text) const {
  return std::ranges::all_of(decodeUtf8(text),
                             [&](char32_t c) { return FT_Get_Char_Index(face_.get(), c) != 0; });
}

TextMask Font::render(std::string_view text, int pixelSize) {
  FT_Face face = face_.get();
  FT_Set_Pixel_Sizes(face, 0, pixelSize);
  const std::u32string characters = decodeUtf8(text);
  constexpr FT_Int32 kHinting = FT_LOAD_TARGET_LIGHT | FT_LOAD_NO_BITMAP;
  const auto advance = [&] { return static_cast<int>((face->glyph->advance.x + 32) / 64); };

  TextMask mask{.height = pixelSize * 5 / 4};
  for (const char32_t c : characters) {
    if (FT_Load_Char(face, c, kHinting) == 0) mask.width += std::max(advance(), 0);
  }
  mask.coverage.resize(static_cast<size_t>(mask.width) * mask.height);
  int pen = 0;
  for (const char32_t c : characters) {
    if (FT_Load_Char(face, c, kHinting | FT_LOAD_RENDER) != 0) continue;
    const FT_Bitmap& glyph = face->glyph->bitmap;
    const int left = pen + face->glyph->bitmap_left;
    const int top = pixelSize * 19 / 20 - face->glyph->bitmap_top;
    for (int y = std::max(top, 0); y < std::min(top + static_cast<int>(glyph.rows), mask.height);
         ++y) {
      for (int x = std::max(left, 0);
           x < std::min(left + static_cast<int>(glyph.width), mask.width); ++x) {
        uint8_t& pixel = mask.coverage[static_cast<size_t>(y) * mask.width + x];
        pixel = std::max(pixel, glyph.buffer[(y - top) * glyph.pitch + x - left]);
      }
    }
    pen += advance();
  }
  return mask;
}

}  // namespace graft::image
