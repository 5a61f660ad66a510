// The classes of the public data sets, in the order in which models have them.
#pragma once

#include <span>
#include <string_view>

#include "detect/names.h"

namespace graft::eval {

struct KnownClasses {
  std::string_view title;
  /// An empty one is no class. ImageNet's start with their synset, like "n01440764 tench".
  detect::Names names;
};

std::span<const KnownClasses> knownClasses();

/// By category id, with an empty name for each gap.
const detect::Names& cocoClassesById();

/// The 1,000 classes of ILSVRC 2012 (Deng et al.), each with the first word for its synset in
/// WordNet 3.0 (Princeton University). They are sorted by synset.
const detect::Names& imageNetClasses();

}  // namespace graft::eval
