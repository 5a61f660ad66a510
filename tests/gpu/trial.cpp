#include "trial.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>

namespace graft::test {
namespace {

size_t countOf(const Shape& shape) {
  return static_cast<size_t>(
      std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
}

}  // namespace

// An output has no values.
template <class T>
Array Trial::add(const std::string& name, const char* type, const Shape& shape, const T* values) {
  const auto known = std::ranges::find(tensors_, name, &Tensor::name);
  if (known != tensors_.end()) return known->array;
  const size_t bytes = countOf(shape) * sizeof(T);
  const auto memory = machine_.allocate(std::max<size_t>(bytes, 1));
  if (values != nullptr) machine_.copy(memory.get(), values, bytes);
  tensors_.push_back({name, type, shape, values == nullptr, memory, static_cast<T*>(memory.get())});
  return tensors_.back().array;
}

Array Trial::input(const std::string& name, const Shape& shape,
                   const std::function<float(int64_t)>& value) {
  std::vector<float> values(countOf(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = value(static_cast<int64_t>(i));
  if (!variant_.half) return add(name, "float32", shape, values.data());
  std::vector<Half> narrow(values.size());
  std::ranges::transform(values, narrow.begin(), [](float wide) { return Half(wide); });
  return add(name, "float16", shape, narrow.data());
}

Array Trial::input(const std::string& name, const Shape& shape, float low, float high) {
  return input(name, shape, [&](int64_t) { return uniform(low, high); });
}

Array Trial::integers(const std::string& name, const std::vector<int64_t>& values) {
  return add(name, "int64", {std::ssize(values)}, values.data());
}

Array Trial::output(const std::string& name, const Shape& shape) {
  return variant_.half ? add<Half>(name, "float16", shape, nullptr)
                       : add<float>(name, "float32", shape, nullptr);
}

int64_t* Trial::indices(const std::string& name, const Shape& shape) {
  return add<int64_t>(name, "int64", shape, nullptr).as<int64_t>();
}

std::vector<char> Trial::bytesOf(const Tensor& tensor) const {
  std::vector<char> bytes(countOf(tensor.shape) * tensor.array.elementSize());
  if (!bytes.empty()) machine_.copy(bytes.data(), tensor.memory.get(), bytes.size());
  return bytes;
}

std::vector<double> Trial::valuesOf(const Tensor& tensor) const {
  const std::vector<char> bytes = bytesOf(tensor);
  const void* data = bytes.data();
  const Array reals = tensor.array.isHalf() ? Array(static_cast<const Half*>(data))
                                            : Array(static_cast<const float*>(data));
  std::vector<double> values(countOf(tensor.shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = tensor.array.isWhole() ? static_cast<double>(static_cast<const int64_t*>(data)[i])
                                       : reals[i];
  }
  return values;
}

void Trial::repeat(const std::function<void(const ops::gpu::Queue&)>& launch) {
  // As ORT's arena does, this lends memory again at once. Sizes are exact, for the sanitizers.
  std::multimap<int64_t, std::shared_ptr<void>> pool;
  const auto allocate = [&](int64_t bytes) {
    const auto [first, end] = pool.equal_range(bytes);
    auto free = std::find_if(first, end, [](auto& entry) { return entry.second.use_count() == 1; });
    if (free == end) free = pool.emplace(bytes, machine_.allocate(std::max<int64_t>(bytes, 1)));
    return ops::gpu::Scratch<void>(free->second.get(), [lent = free->second](void*) {});
  };
  const ops::gpu::Queue queue{machine_.stream, allocate};
  const auto timeOf = [&](int runs) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < runs; ++i) launch(queue);
    machine_.finish();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    return time.count() / runs;
  };
  timeOf(1);
  if (!timed_) return;
  const int runs = static_cast<int>(std::clamp(20 / timeOf(1), 1.0, 200.0));
  std::array<double, 5> times{};
  std::ranges::generate(times, [&] { return timeOf(runs); });
  std::ranges::sort(times);
  milliseconds_ = times[2];
}

}  // namespace graft::test
