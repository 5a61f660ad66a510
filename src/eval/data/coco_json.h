// What COCO's two kinds of file share. They can be large, so they are read without a tree.
#pragma once

#include <simdjson.h>

#include "eval/data/dataset.h"

namespace graft::eval {

/// An annotation or a result, before its ids are looked up.
struct CocoEntry {
  std::optional<CocoId> image;
  std::optional<int64_t> category;
  Object object;
  bool hasBox = false;
  bool hasScore = false;
};

class CocoFile {
 public:
  explicit CocoFile(const std::filesystem::path& file);

  simdjson::ondemand::document& document() { return document_; }

  /// Calls `read` with each object of a list. `noun` names one in messages.
  template <class Read>
  void forEach(simdjson::ondemand::array list, const char* noun, const Read& read) {
    size_t index = 0;
    for (auto item : list) {
      place_ = {offset(), noun, index++};
      read(item.get_object().value());
    }
    place_ = {};
  }

  /// Runs `read`, and adds the file and the line to what it throws.
  template <class Read>
  void reading(const Read& read) {
    try {
      read();
      if (!document_.at_end()) throw badInput("more follows the end of the JSON");
    } catch (const std::exception& error) {
      throw badInput("{}: {}", describe(place_.noun != nullptr ? place_ : Place{offset()}),
                     error.what());
    }
  }

  struct Place {
    size_t offset = 0;
    const char* noun = nullptr;
    size_t index = 0;
  };
  /// Of the object that is being read.
  const Place& place() const { return place_; }
  /// Like "a.json, line 1 (annotation 17)". Many files are one line.
  std::string describe(const Place& place) const;

 private:
  size_t offset();

  std::string name_;
  std::string text_;
  simdjson::ondemand::parser parser_;
  simdjson::ondemand::document document_;
  Place place_;
};

CocoId cocoIdOf(simdjson::ondemand::value value);
int64_t cocoIntegerOf(simdjson::ondemand::value value);
std::string describe(const CocoId& id);
/// Throws unless it has an image, a category and a place in the picture.
CocoEntry readCocoEntry(simdjson::ondemand::object fields);

}  // namespace graft::eval
