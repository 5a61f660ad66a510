#include "engine/cpu/plan/planner.h"

#include "engine/cpu/kernels/copy.h"
#include "engine/cpu/ops/op.h"
#include "engine/cpu/passes/passes.h"
#include "engine/cpu/plan/schedule.h"

namespace graft::engine::cpu {
namespace {

using Place = Plan::Buffer::Place;

// A node that follows from shapes and makes more than this is computed in each run, so that the
// cached plans stay small.
constexpr int64_t kMaxEvaluatedBytes = 1 << 21;

// Each axis must either stay within a row of `width` elements, or step by whole rows.
bool canFollow(const View& view, int64_t width) {
  if (view.dims.count() == 0) return true;
  int64_t last = view.offset % width;
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    if (view.dims[axis] == 1 || view.strides[axis] % width == 0) continue;
    if (view.strides[axis] < 0) return false;
    last += (view.dims[axis] - 1) * view.strides[axis];
  }
  return last < width;
}

void follow(View& view, int64_t width, const View& to, int64_t pitch) {
  view.buffer = to.buffer;
  view.offset = to.offset + view.offset / width * pitch + view.offset % width;
  for (int64_t& stride : view.strides) {
    if (stride % width == 0) stride = stride / width * pitch;
  }
}

}  // namespace

Planner::Planner(const Constants& constants, int64_t threads)
    : threads_(threads), values_(constants.size()) {
  for (size_t value = 0; value < constants.size(); ++value) {
    if (const auto& constant = constants[value]) values_[value].contents = &*constant;
  }
}

void Planner::feed(int value, Constant known) {
  values_[value].contents = &computed_.emplace_back(std::move(known));
}

void Planner::feed(Subgraph::Port port, size_t input, const Dims& dims) {
  const View view = addBuffer({Place::kInput, static_cast<int64_t>(input), dims.count(), port.type},
                              View::plain(dims));
  bind(port.value, isReal(port.type) ? cast(view, kFloat32) : view);
}

void Planner::convert(const Node& node) {
  const size_t steps = plan_.steps.size();
  const size_t buffers = plan_.buffers.size();
  node_ = &node;
  naming(node, [&] {
    node.op->convert(*this);
    const auto isKnown = [&](int value) { return value == kAbsent || isKnownValue(value); };
    if (node.evaluated && std::ranges::all_of(node.inputs, isKnown)) evaluate(steps, buffers);
  });
  node_ = nullptr;
}

// Runs the last steps now, and makes constants of the buffers that they write.
void Planner::evaluate(size_t firstStep, size_t firstBuffer) {
  const std::span added = std::span(plan_.buffers).subspan(firstBuffer);
  const auto isLarge = [](const Plan::Buffer& buffer) {
    return buffer.place == Place::kArena && buffer.bytes() > kMaxEvaluatedBytes;
  };
  if (!node_->givesSetting && std::ranges::any_of(added, isLarge)) return;
  for (Plan::Buffer& buffer : added) {
    if (buffer.place != Place::kArena) continue;
    buffer.place = Place::kConstant;
    buffer.at = std::ssize(plan_.constants);
    plan_.constants.push_back(Constant::toCompute(buffer.type, {buffer.size}));
  }
  plan_.evaluate(firstStep);
  plan_.steps.resize(firstStep);  // `users_` matters only for buffers in the arena
}

bool Planner::isKnownValue(int value) const {
  const Value& own = values_[value];
  return own.contents != nullptr || plan_.buffers[own.view.buffer].place == Place::kConstant;
}

const Constant& Planner::contentsOf(int value) {
  if (!isKnownValue(value)) fail("a size or a setting of it depends on the data");
  const Value& own = values_[value];
  if (own.contents == nullptr) {
    feed(value, gathered(plan_.constants[plan_.buffers[own.view.buffer].at], own.view));
  }
  return *own.contents;
}

Plan Planner::finish(std::span<const Subgraph::Port> outputs, int64_t batch) {
  for (const auto [value, type] : outputs) {
    const View view = viewOf(value);
    const Plan::Buffer own{Place::kOutput, std::ssize(plan_.outputs), view.dims.count(), type};
    if (view.type != (isReal(type) ? kFloat32 : type)) {
      fail("its output ", own.at, " has another type than its subgraph declares");
    }
    plan_.outputs.push_back(view.dims);
    const View plain = View::plain(view.dims);
    if (plan_.fills(view) && view.type == type && view.hasLayoutOf(plain)) {
      plan_.buffers[view.buffer] = own;
    } else {
      copy(addBuffer(own, plain), view);
    }
  }
  PlanRewriter rewriter(plan_);
  fuseAttention(rewriter);
  fuseDepthFirst(rewriter, threads_);
  storeAsBf16(rewriter);
  rewriter.finish();
  dropUnusedConstants();
  schedule(plan_, batch, threads_);
  return std::move(plan_);
}

void Planner::dropUnusedConstants() {
  std::vector<bool> used(plan_.buffers.size());
  for (const Plan::Step& step : plan_.steps) {
    for (const View& view : step.views) used[view.buffer] = true;
  }
  std::vector<Constant> kept;
  for (size_t i = 0; Plan::Buffer& buffer : plan_.buffers) {
    if (!used[i++] || buffer.place != Place::kConstant) continue;
    kept.push_back(plan_.constants[std::exchange(buffer.at, std::ssize(kept))]);
  }
  plan_.constants = std::move(kept);
}

int Planner::valueOf(size_t input) const {
  if (!has(input)) fail("its input ", input, " is missing");
  return node_->inputs[input];
}

const Constant& Planner::known(size_t input) {
  const Constant& contents = contentsOf(valueOf(input));
  if (contents.isFloat() || contents.type == kInt64) return contents;
  return computed_.emplace_back(contents.cast(kInt64));
}

int64_t Planner::integer(size_t input) {
  const Constant& given = known(input);
  if (given.count() != 1) fail("it has the shape ", given.dims.shape(), " where a number belongs");
  return given.ints()[0];
}

std::span<const int64_t> Planner::integers(std::string_view attribute, size_t input) {
  return has(input) ? known(input).ints() : node_->integers(attribute);
}

View Planner::viewOf(int value) {
  Value& own = values_[value];
  if (own.view.buffer == kAbsent) own.view = viewOf(*own.contents);
  return own.view;
}

View Planner::viewOf(Constant constant) {
  const View view =
      addBuffer({Place::kConstant, std::ssize(plan_.constants), constant.count(), constant.type},
                View::plain(constant.dims));
  plan_.constants.push_back(std::move(constant));
  return view;
}

View Planner::asImages(size_t input) {
  const View given = view(input);
  if (given.rank() != 3 && given.rank() != 4) fail("its input has the shape ", given.dims.shape());
  const Dims& d = given.dims;
  return reshaped(given, {d[0], d[1], given.rank() == 4 ? d[2] : 1, d[-1]});
}

View Planner::images(size_t input) {
  View tensor = asImages(input);
  if (tensor.isDenseAlong(1)) return tensor;
  tensor = arranged(tensor, channelsLastOrder());
  if (!isKnown(input)) bind(valueOf(input), reshaped(tensor, dims(input)));
  return tensor;
}

void Planner::give(size_t output, const View& view) {
  if (output < node_->outputs.size() && node_->outputs[output] != kAbsent) {
    bind(node_->outputs[output], view);
  }
}

void Planner::bind(int value, const View& view) {
  values_[value].view = view;
  users_[view.buffer].values.push_back(value);
}

View Planner::addBuffer(Plan::Buffer buffer, View view) {
  view.buffer = static_cast<int>(plan_.buffers.size());
  view.type = buffer.type;
  plan_.buffers.push_back(buffer);
  users_.emplace_back();
  return view;
}

View Planner::fresh(const Dims& dims, const Dims& order, ElementType type) {
  return addBuffer({Place::kArena, 0, dims.count(), type}, View::dense(dims, order));
}

void Planner::add(KernelCall call, std::vector<View> views) {
  if (views[0].dims.count() == 0) return;
  for (const View& view : views) {
    if (view.dims.count() == 0) fail("it takes an empty tensor of the shape ", view.dims.shape());
    if (view.type != kFloat32 && !call.takesAnyType) fail("it has integers where float32 belongs");
    users_[view.buffer].steps.push_back(plan_.steps.size());
  }
  plan_.steps.push_back({node_, std::move(call), std::move(views)});
}

void Planner::copy(const View& to, const View& from) {
  add({.method = to.type == from.type ? "copy" : "cast", .kernel = cpu::copy, .takesAnyType = true},
      {to, from.broadcast(to.dims)});
}

View Planner::arranged(const View& view, const Dims& order) {
  const View result = fresh(view.dims, order, view.type);
  copy(result, view);
  return result;
}

// What was channels-last stays so if it can, as in a channel shuffle.
View Planner::reshaped(const View& view, const Dims& dims) {
  if (const std::optional<View> same = view.reshaped(dims)) return *same;
  const bool channelsLast = dims.rank() == 4 && !view.isDenseAlong(-1) &&
                            View::dense(dims, channelsLastOrder()).reshaped(view.dims);
  const View result =
      fresh(dims, channelsLast ? channelsLastOrder() : plainOrder(dims.rank()), view.type);
  copy(result.reshaped(view.dims).value(), view);
  return result;
}

View Planner::cast(const View& view, ElementType type) {
  if (view.type == type) return view;
  const View distinct = view.unbroadcast();
  const View result = fresh(distinct.dims, distinct.order(), type);
  copy(result, distinct);
  return result.broadcast(view.dims);
}

bool Planner::move(int buffer, int64_t width, const View& to, int64_t pitch) {
  if (plan_.buffers[buffer].type != to.type) return false;
  // With a width of 1, what kernels take to be dense would no longer be.
  if (plan_.buffers[buffer].place != Place::kArena || buffer == to.buffer || width <= 1) {
    return false;
  }
  std::vector<View*> views;
  Users& users = users_[buffer];
  views.reserve(users.values.size());
  for (const int value : users.values) views.push_back(&values_[value].view);
  for (const size_t step : users.steps) {
    for (View& view : plan_.steps[step].views) views.push_back(&view);
  }
  const auto stuck = [&](const View* view) {
    return view->buffer == buffer && !canFollow(*view, width);
  };
  if (sizeOf(buffer) == width) pitch = width;
  if (pitch != width && std::ranges::any_of(views, stuck)) return false;
  for (View* view : views) {
    if (view->buffer == buffer) follow(*view, width, to, pitch);
  }
  Users& heirs = users_[to.buffer];
  heirs.values.insert(heirs.values.end(), users.values.begin(), users.values.end());
  heirs.steps.insert(heirs.steps.end(), users.steps.begin(), users.steps.end());
  users = {};
  return true;
}

}  // namespace graft::engine::cpu
