// A recogniser's characters.
#pragma once

#include "detect/names.h"
#include "graph/model.h"

namespace graft::ocr {

/// The text of each of `classes` classes: nothing for CTC's blank, the dictionary, and a space.
/// It is from `file`, or if that is empty from the model. Throws if there is none, or if it has
/// another length.
detect::Names charactersOf(const graph::Model& model, const std::filesystem::path& file,
                           int64_t classes);

}  // namespace graft::ocr
