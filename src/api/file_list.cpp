#include "api/file_list.h"

#include <unordered_map>
#include <unordered_set>

#include "image/folders.h"
#include "image/font.h"
#include "support/numpy_files.h"
#include "support/output_guard.h"

namespace graft::api {
namespace fs = std::filesystem;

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
  if (!drawFolder_.empty() && inputs_.size() > 1) separateDrawings();
}

fs::path FileList::file(size_t index) const {
  const Entry& entry = entries_[index];
  return entry.name.empty() ? inputs_[entry.input] : inputs_[entry.input] / entry.name;
}

fs::path FileList::drawing(size_t index) const {
  const Entry& entry = entries_[index];
  fs::path path =
      drawFolder_ / (entry.name.empty() ? inputs_[entry.input].filename() : fs::path(entry.name));
  if (entry.copy == 1) return path;
  return path.parent_path() /
         fmt::format("{}-{}{}", path.stem().string(), entry.copy, path.extension().string());
}

std::string FileList::fault(size_t index) const {
  const auto found = faults_.find(index);
  return found == faults_.end() ? "" : found->second;
}

void FileList::separateDrawings() {
  std::unordered_set<std::string> taken;
  std::unordered_map<std::string, uint32_t> copies;
  for (size_t i = 0; i < size(); ++i) {
    const std::string plain = drawing(i).string();
    while (!taken.insert(drawing(i).string()).second) entries_[i].copy = 1 + ++copies[plain];
  }
}

void FileList::prepareDrawings(const fs::path& font, std::span<const fs::path> modelFiles) const {
  if (drawFolder_.empty()) return;
  const image::Font readable(font);
  OutputGuard guard;
  guard.addInput(font, "the font");
  for (const fs::path& file : modelFiles) guard.addInput(file, "a file of the model");
  for (size_t i = 0; i < size(); ++i) guard.addInput(file(i), "a file to run on");
  for (size_t i = 0; i < size(); ++i) {
    if (fault(i).empty() && !isNumpyFile(file(i))) guard.addOutput(drawing(i), "--draw");
  }
  std::error_code code;
  fs::create_directories(drawFolder_, code);
  if (code) throw badInput("cannot create the folder {}: {}", drawFolder_.string(), code.message());
}

void addTo(RunSummary& total, const RunSummary& part) {
  total.images += part.images;
  total.failures += part.failures;
  total.detections += part.detections;
  total.prepareSeconds += part.prepareSeconds;
  total.inferSeconds += part.inferSeconds;
  total.drawSeconds += part.drawSeconds;
}

}  // namespace graft::api
