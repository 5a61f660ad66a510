#include "paddle/storage.h"

#include <set>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

// 0 if the op shares no storage, or with `writing`, changes none.
int64_t sharedOperand(const Op& op, bool writing) {
  const Converter* converter = converters().find(op.name);
  if (converter == nullptr || !converter->shares || (writing && !converter->writes)) return 0;
  return op.has(*converter->shares) && !op.results.empty() && op.results[0].id != 0
             ? op.operands[*converter->shares].id
             : 0;
}

}  // namespace

Storage::Storage(const Program& program) {
  program.main.forEachOp([&](const Op& op) {
    if (const int64_t id = sharedOperand(op, /*writing=*/false)) {
      first_[op.results[0].id] = firstOf(id);
    }
    if (const int64_t id = sharedOperand(op, /*writing=*/true)) writers_.emplace(firstOf(id), &op);
  });
}

const Op* Storage::writerOf(int64_t id) const {
  const auto found = writers_.find(firstOf(id));
  return found == writers_.end() ? nullptr : found->second;
}

int64_t Storage::firstOf(int64_t id) const {
  const auto found = first_.find(id);
  return found == first_.end() ? id : found->second;
}

SymbolicValue Storage::read(int64_t id) const {
  const auto found = contents_.find(firstOf(id));
  if (found == contents_.end()) return {};
  const auto view = views_.find(id);
  if (view == views_.end()) return found->second;
  const auto& [shaped, contents] = view->second;
  return contents == found->second ? shaped : reshape(found->second, shapeOf(shaped));
}

void Storage::store(const Op& op, size_t result, const SymbolicValue& symbol) {
  const int64_t id = op.results[result].id;
  SymbolicValue& contents = contents_[firstOf(id)];
  const int64_t written = sharedOperand(op, /*writing=*/true);
  if (firstOf(id) == id || (written != 0 && !views_.contains(written))) {
    contents = symbol;
    return;
  }
  if (written != 0) contents = reshape(symbol, shapeOf(contents));
  views_[id] = {symbol, contents};
}

Ints Storage::writtenBy(const Op& op) const {
  std::set<int64_t> written;
  const auto add = [&](const Op& one) {
    const int64_t first = firstOf(sharedOperand(one, /*writing=*/true));
    if (contents_.contains(first)) written.insert(first);
  };
  add(op);
  for (const Block& block : op.blocks) block.forEachOp(add);
  return {written.begin(), written.end()};
}

}  // namespace graft::paddle
