#include "paddle/read/weight_file.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <optional>

#include "paddle/read/element_types.h"
#include "support/error.h"

namespace graft::paddle {
namespace {

constexpr const char* kSameExport = "the graph and the weights must come from one export";

struct Description {
  uint64_t code = UINT64_MAX;
  Shape shape;
};

// A protobuf message: field 1 is the element type, and field 2 a size.
std::optional<Description> descriptionFrom(const std::string& bytes) {
  using google::protobuf::UnknownField;
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(bytes)) return std::nullopt;
  Description description;
  for (int i = 0; i < fields.field_count(); ++i) {
    const UnknownField& entry = fields.field(i);
    if (entry.type() != UnknownField::TYPE_VARINT || entry.number() > 2) return std::nullopt;
    if (entry.number() == 1) description.code = entry.varint();
    if (entry.number() == 2) description.shape.push_back(static_cast<int64_t>(entry.varint()));
  }
  return description;
}

class Records {
 public:
  Records(std::istream& stream, uint64_t size, const std::string& file)
      : stream_(stream), size_(size), file_(file) {}

  uint64_t left() const { return size_ - at_; }

  /// `which` names the weight in errors.
  Tensor next(const Type& declared, std::string which) {
    which_ = std::move(which);
    const Description found = header();
    const auto* info = std::ranges::find(kElementTypes, found.code, &ElementFacts::code);
    if (info == kElementTypes.end() || !isStatic(found.shape)) throw damaged();
    const auto fits = [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; };
    if (info->name != declared.name || !std::ranges::equal(found.shape, declared.shape, fits)) {
      throw badInput("{} does not belong to this graph: {} differs", file_, which_)
          .found(fmt::format("{} {}", info->name, describe(found.shape)))
          .expected(fmt::format("{} {}", declared.name, describe(declared.shape)))
          .hint(kSameExport);
    }
    if (info->type == ElementType::kUnknown) {
      throw badInput("in {}, {} is {}, which is not converted", file_, which_, info->name);
    }
    if (static_cast<uint64_t>(elementCount(found.shape)) > left() / sizeOf(info->type)) {
      throw cutShort();
    }
    Tensor tensor(info->type, found.shape);
    read(tensor.bytes().data(), tensor.bytes().size());
    return tensor;
  }

 private:
  Error damaged() const {
    return badInput("{} is damaged, or no Paddle weight file: {} has no valid header", file_,
                    which_);
  }

  Error cutShort() const {
    return badInput("{} is cut short: it ends within {}, at {} bytes", file_, which_, size_)
        .hint("download or export it again");
  }

  void read(void* place, uint64_t count) {
    if (count > left() ||
        !stream_.read(static_cast<char*>(place), static_cast<std::streamsize>(count))) {
      throw cutShort();
    }
    at_ += count;
  }

  template <class T>
  T number() {
    T value{};
    read(&value, sizeof value);
    return value;
  }

  std::string bytes(uint64_t count) {
    constexpr uint64_t kLongest = 1 << 16;
    if (count > kLongest) throw damaged();
    std::string text(count, '\0');
    read(text.data(), count);
    return text;
  }

  Description header() {
    constexpr uint64_t kMaxLevels = 16;
    if (number<uint32_t>() != 0) throw damaged();
    const auto levels = number<uint64_t>();  // of sequence offsets, which no converted op reads
    if (levels > kMaxLevels) throw damaged();
    for (uint64_t i = 0; i < levels; ++i) bytes(number<uint64_t>());
    if (number<uint32_t>() != 0) throw damaged();
    const std::optional<Description> description = descriptionFrom(bytes(number<uint32_t>()));
    if (!description) throw damaged();
    return *description;
  }

  std::istream& stream_;
  uint64_t size_;
  uint64_t at_ = 0;
  const std::string& file_;
  std::string which_;
};

}  // namespace

DeclaredWeights storedWeights(const Program& program) {
  DeclaredWeights types;
  program.main.forEachOp([&](const Op& op) {
    if (isWeight(op)) types.emplace(op.text("name"), &op.resultType());
  });
  return types;
}

Weights readWeights(std::istream& stream, uint64_t size, const DeclaredWeights& types,
                    const std::string& file) {
  Records records(stream, size, file);
  Weights weights;
  for (const auto& [name, type] : types) {
    if (records.left() == 0) {
      throw badInput("{} holds {} weights, and the graph has {}: '{}' is the first to be missing",
                     file, weights.size(), types.size(), name)
          .hint(kSameExport);
    }
    std::string which =
        fmt::format("weight {} of {} ('{}')", weights.size() + 1, types.size(), name);
    weights.emplace(name, records.next(*type, std::move(which)));
  }
  if (records.left() > 0) {
    throw badInput("{} goes on for {} bytes after the graph's {} weights", file, records.left(),
                   types.size())
        .hint(kSameExport);
  }
  return weights;
}

}  // namespace graft::paddle
