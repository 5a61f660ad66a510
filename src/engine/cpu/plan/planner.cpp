#include "engine/cpu/plan/planner.h"

#include "engine/cpu/kernels/copy.h"
#include "engine/cpu/ops/op.h"
#include "engine/cpu/plan/attention.h"
#include "engine/cpu/plan/chains.h"
#include "engine/cpu/plan/schedule.h"
#include "ops/common/half.h"

namespace graft::engine::cpu {
namespace {

using Place = Plan::Buffer::Place;

// Each axis must either stay within a row of `width` floats, or step by whole rows.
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
    if (const auto& constant = constants[value]) values_[value].known = &*constant;
  }
}

void Planner::feed(int value, Constant known) {
  values_[value].known = &computed_.emplace_back(std::move(known));
}

void Planner::feed(Subgraph::Port port, size_t input, const Dims& dims) {
  View view = View::plain(dims);
  view.buffer = addBuffer({Place::kInput, static_cast<int64_t>(input), dims.count()});
  bind(port.value, port.type == ElementType::kHalf
                       ? readHalves(view.buffer, dims, plainOrder(dims.rank()))
                       : view);
}

void Planner::convert(const Node& node) {
  node_ = &node;
  naming(node, [&] { node.op->convert(*this); });
  node_ = nullptr;
}

const Constant* Planner::knownValue(int value) const { return values_[value].known; }

Plan Planner::finish(std::span<const Subgraph::Port> outputs, int64_t batch) {
  for (const auto [value, type] : outputs) {
    const auto number = std::ssize(plan_.outputs);
    const Constant* constant = values_[value].known;
    if (constant == nullptr ? !isReal(type)
                            : constant->type != type && type != ElementType::kHalf) {
      fail("its output ", number, " has another type than its subgraph declares");
    }
    if (constant != nullptr && type != ElementType::kHalf) {
      plan_.outputs.push_back({constant->dims, *constant});
      continue;
    }
    const View view = viewOf(value);
    View plain = View::plain(view.dims);
    const Plan::Buffer own{Place::kOutput, number, view.dims.count()};
    plan_.outputs.push_back({view.dims});
    if (type == ElementType::kHalf) {
      writeHalves(addBuffer(own), view, plainOrder(view.rank()));
    } else if (Plan::Buffer& buffer = plan_.buffers[view.buffer];
               buffer.place == Place::kArena && buffer.size == own.size && view.liesAs(plain)) {
      buffer = own;
    } else {
      plain.buffer = addBuffer(own);
      copy(plain, view);
    }
  }
  joinAttention(plan_);
  joinChains(plan_, threads_);
  schedule(plan_, batch, threads_);
  return std::move(plan_);
}

int Planner::valueOf(size_t input) const {
  if (!has(input)) fail("its input ", input, " is missing");
  return node_->inputs[input];
}

const Constant& Planner::known(size_t input) const {
  const Constant* constant = values_[valueOf(input)].known;
  if (constant == nullptr) fail("its input ", input, " depends on the data");
  return *constant;
}

std::span<const int64_t> Planner::integers(std::string_view attribute, size_t input) const {
  return has(input) ? known(input).ints() : node_->integers(attribute);
}

View Planner::viewOf(int value) {
  return values_[value].known == nullptr ? values_[value].view : viewOf(*values_[value].known);
}

View Planner::viewOf(Constant constant) {
  View view = View::plain(constant.dims);
  view.buffer =
      addBuffer({Place::kConstant, std::ssize(plan_.constants), std::ssize(constant.floats())});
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
  bind(valueOf(input), reshaped(tensor, dims(input)));
  return tensor;
}

View Planner::shapeOf(size_t input) const {
  const Value& value = values_[valueOf(input)];
  return value.known == nullptr ? value.view : View::plain(value.known->dims);
}

void Planner::giveView(size_t output, const View& view) {
  if (view.buffer != kAbsent) return give(output, view);
  give(output, gathered(known(0), view));
}

void Planner::give(size_t output, const View& view) {
  if (node_->outputs[output] != kAbsent) bind(node_->outputs[output], view);
}

void Planner::give(size_t output, Constant known) {
  if (node_->outputs[output] != kAbsent) feed(node_->outputs[output], std::move(known));
}

void Planner::bind(int value, const View& view) {
  values_[value].view = view;
  users_[view.buffer].values.push_back(value);
}

int Planner::addBuffer(Plan::Buffer buffer) {
  plan_.buffers.push_back(buffer);
  users_.emplace_back();
  return static_cast<int>(users_.size() - 1);
}

View Planner::fresh(const Dims& dims, const Dims& order) {
  View view = View::dense(dims, order);
  view.buffer = addBuffer({Place::kArena, 0, dims.count()});
  return view;
}

void Planner::add(Work work, std::vector<View> views) {
  if (views[0].dims.count() == 0) return;
  for (const View& view : views) {
    if (view.dims.count() == 0) fail("it takes an empty tensor of the shape ", view.dims.shape());
    users_[view.buffer].steps.push_back(plan_.steps.size());
  }
  plan_.steps.push_back({node_, std::move(work), std::move(views)});
}

void Planner::copy(const View& to, const View& from) {
  add({"copy", 0, cpu::copy}, {to, from.broadcast(to.dims)});
}

View Planner::arranged(const View& view, const Dims& order) {
  const View result = fresh(view.dims, order);
  copy(result, view);
  return result;
}

// What was channels-last stays so if it can, as in a channel shuffle.
View Planner::reshaped(const View& view, const Dims& dims) {
  if (const std::optional<View> same = view.reshaped(dims)) return *same;
  const bool channelsLast = dims.rank() == 4 && !view.isDenseAlong(-1) &&
                            View::dense(dims, channelsLastOrder()).reshaped(view.dims);
  const View result = fresh(dims, channelsLast ? channelsLastOrder() : plainOrder(dims.rank()));
  copy(result.reshaped(view.dims).value(), view);
  return result;
}

// These steps see their tensors as one axis, so no buffer of theirs moves or runs in parts.
void Planner::writeHalves(int halves, View view, const Dims& order) {
  const Dims flat{view.dims.count()};
  const std::optional<View> dense = view.transposed(order).reshaped(flat);
  if (!dense || !dense->isDenseAlong(0)) view = arranged(view, order);
  add({"to float16", 0,
       [](std::span<const Tensor> t, const Threads& threads) {
         threads.split(t[1].dims[0], 1, [&](int64_t first, int64_t last) {
           ops::narrow(t[1].data + first, last - first, reinterpret_cast<Half*>(t[0].data) + first);
         });
       }},
      {{halves, 0, {ceilDiv(flat[0], 2)}, {1}}, reshaped(view.transposed(order), flat)});
}

View Planner::readHalves(int halves, const Dims& dims, const Dims& order) {
  const View result = fresh(dims, order);
  add({"from float16", 0,
       [](std::span<const Tensor> t, const Threads& threads) {
         threads.split(t[0].dims[0], 1, [&](int64_t first, int64_t last) {
           ops::widen(reinterpret_cast<const Half*>(t[1].data) + first, last - first,
                      t[0].data + first);
         });
       }},
      {reshaped(result.transposed(order), {dims.count()}),
       {halves, 0, {ceilDiv(dims.count(), 2)}, {1}}});
  return result;
}

View Planner::roundedToHalf(const View& view) {
  const int halves = addBuffer({Place::kArena, 0, ceilDiv(view.dims.count(), 2)});
  writeHalves(halves, view, view.order());
  return readHalves(halves, view.dims, view.order());
}

bool Planner::move(int buffer, int64_t width, const View& to, int64_t pitch) {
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
