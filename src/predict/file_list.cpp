#include "predict/file_list.h"

#include <unordered_map>
#include <unordered_set>

#include "image/folders.h"
#include "image/font.h"
#include "image/video.h"
#include "support/numpy_files.h"
#include "support/paths.h"

namespace graft::predict {
namespace fs = std::filesystem;
namespace {

// Raises copyOf(i) until nameOf(i) differs from all before it.
template <class NameOf, class CopyOf>
void separateNames(size_t count, const NameOf& nameOf, const CopyOf& copyOf) {
  std::unordered_set<std::string> taken;
  std::unordered_map<std::string, uint32_t> copies;
  for (size_t i = 0; i < count; ++i) {
    const std::string plain = nameOf(i);
    while (!taken.insert(nameOf(i)).second) copyOf(i) = 1 + ++copies[plain];
  }
}

}  // namespace

FileList::FileList(std::span<const fs::path> inputs, fs::path drawFolder)
    : inputs_(inputs.begin(), inputs.end()), drawFolder_(std::move(drawFolder)) {
  for (uint32_t input = 0; input < inputs_.size(); ++input) {
    std::vector<std::string> names = {""};
    try {
      std::error_code ignored;
      if (fs::is_directory(inputs_[input], ignored)) {
        names = image::picturesBelow(inputs_[input], drawFolder_, &warnings_);
      }
    } catch (const Error& error) {
      faults_[entries_.size()] = error.message();
    }
    for (std::string& name : names) entries_.push_back({std::move(name), input});
  }
  separateNames(
      size(), [&](size_t i) { return comparableName(stem(i)); },
      [&](size_t i) -> uint32_t& { return entries_[i].stemCopy; });
  separateNames(
      draws() ? size() : 0, [&](size_t i) { return comparableName(drawing(i)); },
      [&](size_t i) -> uint32_t& { return entries_[i].drawingCopy; });
}

fs::path FileList::file(size_t index) const {
  const Entry& entry = entries_[index];
  return entry.name.empty() ? inputs_[entry.input] : inputs_[entry.input] / entry.name;
}

std::string FileList::fault(size_t index) const {
  const auto found = faults_.find(index);
  return found == faults_.end() ? "" : found->second;
}

std::string FileList::numbered(size_t index, uint32_t copy) const {
  const Entry& entry = entries_[index];
  fs::path name = entry.name.empty() ? inputs_[entry.input].filename() : fs::path(entry.name);
  return name.replace_extension().generic_string() + (copy == 1 ? "" : fmt::format("-{}", copy));
}

fs::path FileList::drawing(size_t index) const {
  const fs::path source = file(index);
  std::string extension = source.extension().string();
  if (image::isVideoName(source)) extension = ".mp4";
  for (const char* unwritten : {".webp", ".bmp", ".tif", ".tiff"}) {
    if (extensionOf(source) == unwritten) extension = ".png";
  }
  return drawFolder_ / (numbered(index, entries_[index].drawingCopy) + extension);
}

std::string FileList::stem(size_t index, std::optional<int64_t> frame) const {
  return numbered(index, entries_[index].stemCopy) + (frame ? fmt::format("_{}", *frame + 1) : "");
}

OutputGuard FileList::guardOutputs(const fs::path& font,
                                   std::span<const fs::path> modelFiles) const {
  OutputGuard guard;
  guard.addInput(font, "the font");
  for (const fs::path& file : modelFiles) guard.addInput(file, "a file of the model");
  for (size_t i = 0; i < size(); ++i) guard.addInput(file(i), "a file to run on");
  if (!draws()) return guard;
  const image::Font readable(font);
  for (size_t i = 0; i < size(); ++i) {
    if (fault(i).empty() && !isNumpyFile(file(i))) guard.addOutput(drawing(i), "--draw");
  }
  std::error_code code;
  fs::create_directories(drawFolder_, code);
  if (code) throw badInput("cannot create the folder {}: {}", drawFolder_.string(), code.message());
  return guard;
}

}  // namespace graft::predict
