#include "graft/new_op.h"

#include <algorithm>
#include <cctype>

#include "runtime/installation.h"
#include "support/error.h"
#include "support/files.h"
#include "support/paths.h"

namespace graft {
namespace {

// The template is a working project under these names.
constexpr std::string_view kTemplateCamel = "TemplateOp";
constexpr std::string_view kTemplateSnake = "template_op";

struct OpNames {
  std::string camel;
  std::string snake;
};

// "RoIPool2d" stays, and "soft-clip" and "soft_clip" become "SoftClip".
OpNames opNamesOf(const std::string& name) {
  const auto isPlain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '_' || c == '-');
  };
  if (name.empty() || name.size() > 64 || !std::ranges::all_of(name, isPlain) ||
      std::isalpha(name[0]) == 0) {
    throw badInput("an op cannot be named '{}'", name)
        .expected("a letter, then up to 63 letters, digits, '_' and '-', like SoftClip");
  }
  OpNames names;
  char before = '_';
  for (const char c : name) {
    if (std::isalnum(c) != 0) {
      const bool parted = std::isalnum(before) == 0;
      if (!names.snake.empty() && (parted || (std::isupper(c) != 0 && std::isupper(before) == 0))) {
        names.snake += '_';
      }
      names.snake += static_cast<char>(std::tolower(c));
      names.camel += parted ? static_cast<char>(std::toupper(c)) : c;
    }
    before = c;
  }
  return names;
}

std::string withOpNames(std::string text, const OpNames& names) {
  for (const auto& [old, name] :
       {std::pair{kTemplateCamel, names.camel}, {kTemplateSnake, names.snake}}) {
    for (size_t at = text.find(old); at != std::string::npos;
         at = text.find(old, at + name.size())) {
      text.replace(at, old.size(), name);
    }
  }
  return text;
}

}  // namespace

std::string newOp(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  fs::path target = normalPath(absolutePath(folder));
  if (!target.has_filename()) target = target.parent_path();
  const OpNames names = opNamesOf(target.filename().string());
  const bool existed = fs::exists(target);
  if (existed && !(fs::is_directory(target) && fs::is_empty(target))) {
    throw badInput("{} exists already", folder.string()).hint("choose another name, or remove it");
  }
  const fs::path source = runtime::installation() / "share/graft/new-op";
  if (!fs::is_directory(source)) {
    throw badInput("Graft's template for an op is not at {}", source.string());
  }
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(source)) {
      if (!entry.is_regular_file()) continue;
      AtomicFile file(target /
                      withOpNames(entry.path().lexically_relative(source).string(), names));
      file.write(withOpNames(readFile(entry.path(), 1 << 24), names));
      file.commit(false);
    }
  } catch (const std::exception&) {
    std::error_code ignored;
    for (const fs::path& part : existed ? glob(target, "*") : std::vector{target}) {
      fs::remove_all(part, ignored);
    }
    throw;
  }
  return "custom." + names.snake + "::" + names.camel;
}

}  // namespace graft
