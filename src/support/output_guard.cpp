#include "support/output_guard.h"

#include "support/error.h"
#include "support/files.h"
#include "support/paths.h"

namespace graft {
namespace fs = std::filesystem;

void OutputGuard::addInput(const fs::path& path, const char* role) {
  if (const auto identity = identityOf(path)) inputs_.emplace(*identity, role);
}

void OutputGuard::addOutput(const fs::path& path, const char* option) {
  const fs::path destination = destinationOf(path);
  const std::string hint = fmt::format("give {} another place", option);
  if (const auto identity = identityOf(destination); identity && inputs_.contains(*identity)) {
    throw badInput("{} would replace the input {}, which is {}", option, destination.string(),
                   inputs_.at(*identity))
        .hint(hint);
  }

  // One output may also be a folder on the way to another.
  const std::string key = comparableName(destination);
  auto other = outputs_.lower_bound(key + '/');
  if (other != outputs_.end() && !other->first.starts_with(key + '/')) other = outputs_.end();
  for (fs::path above = destination; other == outputs_.end() && above.has_relative_path();
       above = above.parent_path()) {
    other = outputs_.find(comparableName(above));
  }
  if (other != outputs_.end()) {
    throw badInput("{} and {} would both write {}", other->second.option, option,
                   (key < other->first ? destination : other->second.path).string())
        .hint(hint);
  }
  outputs_.emplace(key, Output{destination, option});

  if (writableFolders_.insert(destination.parent_path()).second) requireWritable(path);
}

}  // namespace graft
