// Which class of a model is which class of a data set. docs/accuracy.md has the rules.
#pragma once

#include "detect/names.h"
#include "eval/class_names.h"
#include "eval/data/dataset.h"

namespace graft::eval {

enum class PairBy : uint8_t { kEither, kName, kNumber };

struct Pairing {
  /// For each class of the model, that of the data; kUnpaired for those without a label there.
  std::vector<int32_t> dataClasses;
  /// A phrase, like "by name".
  std::string method;
};

/// `classes` is 0 if the model does not show their number, and `names` may be empty. Throws if a
/// class that has labels finds no partner, or if two pairings are possible.
Pairing pairClasses(const detect::Names& names, int64_t classes, const Dataset& dataset, PairBy by,
                    Warnings& warnings);

}  // namespace graft::eval
