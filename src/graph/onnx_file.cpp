#include "graph/onnx_file.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <zlib.h>

#include <algorithm>
#include <fstream>

#include "graph/file_kind.h"
#include "graph/function_limits.h"
#include "graph/tensor_proto.h"
#include "support/error.h"
#include "support/files.h"
#include "support/paths.h"
#include "support/text.h"

namespace graft::graph {
namespace fs = std::filesystem;
namespace {

constexpr size_t kExternalFrom = 1024;  // smaller tensors stay in the model, for shape inference
constexpr size_t kAlignment = 4096;     // lets a runtime map the weights

onnx::ModelProto parse(const fs::path& path) {
  const uint64_t size = sizeOfFile(path);
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    throw badInput("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  }
  requireOnnx(path, stream, size);
  if (size > kMaxMessageBytes) {
    throw badInput("{} has {} bytes, and one ONNX file can hold 2 GiB", path.string(), size)
        .hint("export it with external data");
  }
  onnx::ModelProto proto;
  if (!proto.ParseFromIstream(&stream)) {
    throw badInput("{} is not an ONNX model: it is damaged, or nests graphs over 30 deep",
                   path.string());
  }
  if (!proto.has_graph()) {
    throw badInput("{} is not an ONNX model: it holds no graph", path.string());
  }
  return proto;
}

// Loads external tensors. The bytes read from a file may not exceed a multiple of its size, or a
// small model could fill the memory with tensors that all point at the same place.
class ExternalData {
 public:
  explicit ExternalData(const fs::path& model) : model_(model) {}

  void add(onnx::TensorProto& tensor) {
    std::string location;
    uint64_t offset = 0;
    std::optional<uint64_t> length;
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") location = entry.value();
      if (entry.key() == "offset") offset = number(tensor, entry);
      if (entry.key() == "length") length = number(tensor, entry);
    }
    const fs::path file = locate(tensor, location);
    const uint64_t size = fs::file_size(file);
    if (!length) length = rawSize(tensor).value_or(size - std::min(offset, size));
    if (offset > size || *length > size - offset) {
      throw badInput("the tensor '{}' needs {} bytes from offset {} of {}, which has only {}",
                     tensor.name(), *length, offset, location, size);
    }
    constexpr uint64_t kMaxReuse = 16;
    const uint64_t total = bytesRead_[file.string()] += *length;
    if (total > size * kMaxReuse) {
      throw badInput("its tensors read {} more than {} times over", location, kMaxReuse);
    }
    if (const auto needed = rawSize(tensor); needed && *needed != *length) {
      throw badInput("the tensor '{}' holds {} bytes, but its shape [{}] needs {}", tensor.name(),
                     *length, fmt::join(tensor.dims(), ","), *needed);
    }
    parts_.push_back({&tensor, file, offset, *length});
  }

  /// Only now is anything read, so that a fault in the last tensor is found at once.
  void load() const {
    for (const auto& [tensor, file, offset, length] : parts_) {
      std::string& bytes = *tensor->mutable_raw_data();
      bytes.resize(length);
      std::ifstream stream(file, std::ios::binary);
      if (!stream.seekg(static_cast<std::streamoff>(offset))
               .read(bytes.data(), static_cast<std::streamsize>(length))) {
        throw badInput("its weights in {} cannot be read", file.string());
      }
      tensor->clear_external_data();
      tensor->clear_data_location();
    }
  }

  void listFiles(std::vector<fs::path>& files) const {
    for (const auto& [file, bytes] : bytesRead_) files.emplace_back(file);
  }

 private:
  struct Part {
    onnx::TensorProto* tensor;
    fs::path file;
    uint64_t offset;
    uint64_t length;
  };

  static uint64_t number(const onnx::TensorProto& tensor,
                         const onnx::StringStringEntryProto& entry) {
    const std::string& text = entry.value();
    int64_t value = 0;
    if (!parseInteger(text, value) || value < 0) {
      throw badInput("the tensor '{}' has the external {} '{}'", tensor.name(), entry.key(), text);
    }
    return value;
  }

  fs::path locate(const onnx::TensorProto& tensor, const std::string& location) const {
    const std::optional<fs::path> file = fileBeside(model_, location);
    if (!file) {
      throw badInput("the tensor '{}' is stored in '{}', outside the model's folder", tensor.name(),
                     location);
    }
    if (!fs::is_regular_file(*file)) {
      throw badInput("the file '{}' with its weights is missing", location)
          .hint("copy it to " + realPath(absolutePath(model_).parent_path()).string());
    }
    return *file;
  }

  fs::path model_;
  std::unordered_map<std::string, uint64_t> bytesRead_;
  std::vector<Part> parts_;
};

// ORT divides by these as it loads a model, and dies of a zero.
void checkDivisors(const Node& node) {
  for (const char* name : {"strides", "dilations", "kernel_shape", "group", "blocksize"}) {
    const auto* attribute = node.isStandard() ? node.attribute(name) : nullptr;
    if (attribute == nullptr) continue;
    const auto tooSmall = [](int64_t value) { return value < 1; };
    if (std::ranges::any_of(attribute->ints(), tooSmall) ||
        (attribute->has_i() && tooSmall(attribute->i()))) {
      throw badInput("{} has a value below 1 in '{}'", node.describe(), name);
    }
  }
}

// Serialises straight into a file, so that the weights are never in memory twice.
class FileStream : public google::protobuf::io::CopyingOutputStream {
 public:
  explicit FileStream(AtomicFile& file) : file_(file) {}

  void write(const onnx::ModelProto& proto) {
    constexpr int kBlockBytes = 1 << 20;
    google::protobuf::io::CopyingOutputStreamAdaptor adaptor(this, kBlockBytes);
    const bool written = proto.SerializeToZeroCopyStream(&adaptor) && adaptor.Flush();
    if (failure_) std::rethrow_exception(failure_);
    if (!written) throw badInput("the model cannot be serialised");
  }

  bool Write(const void* buffer, int size) override {
    try {
      file_.write({static_cast<const char*>(buffer), static_cast<size_t>(size)});
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
    return !failure_;
  }

 private:
  AtomicFile& file_;
  std::exception_ptr failure_;
};

// Returns the file of the weights, not yet committed.
std::unique_ptr<AtomicFile> moveWeightsOut(onnx::ModelProto& proto, const fs::path& model) {
  std::vector<onnx::TensorProto*> tensors;
  uLong checksum = 0;
  uint64_t total = 0;
  forEachTensor(proto, [&](onnx::TensorProto& tensor) {
    const std::string& bytes = tensor.raw_data();
    if (bytes.size() < kExternalFrom) return;
    tensors.push_back(&tensor);
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    total += bytes.size();
  });
  const std::string name = fmt::format("weights-{:08x}{:x}.data", checksum, total);
  auto file = std::make_unique<AtomicFile>(model.parent_path() / name);
  uint64_t offset = 0;
  for (onnx::TensorProto* tensor : tensors) {
    const size_t length = tensor->raw_data().size();
    const size_t padding = (kAlignment - length % kAlignment) % kAlignment;
    file->write(tensor->raw_data());
    file->write(std::string(padding, '\0'));
    tensor->clear_raw_data();
    tensor->set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair{"location", name},
                                     {"offset", std::to_string(offset)},
                                     {"length", std::to_string(length)}}) {
      auto* entry = tensor->add_external_data();
      entry->set_key(key);
      entry->set_value(value);
    }
    offset += length + padding;
  }
  return file;
}

}  // namespace

Model readModel(const fs::path& path, std::vector<fs::path>* dataFiles) {
  onnx::ModelProto proto = parse(path);
  try {
    ExternalData external(path);
    forEachTensor(proto, [&](onnx::TensorProto& tensor) {
      if (tensor.data_location() == onnx::TensorProto::EXTERNAL) return external.add(tensor);
      checkSize(tensor);
    });
    external.load();
    if (dataFiles != nullptr) external.listFiles(*dataFiles);
    checkFunctionLimits(proto);
    Model model(std::move(proto));
    model.graph().forEachNode(checkDivisors);
    return model;
  } catch (const Error& error) {
    Error located = badInput("{} cannot be used: {}", path.string(), error.message());
    if (error.hint().empty()) throw std::move(located);
    throw std::move(located).hint(error.hint());
  }
}

void writeModel(onnx::ModelProto proto, const fs::path& path, uint64_t inlineLimit) {
  AtomicFile file(path);
  const auto weights = proto.ByteSizeLong() > inlineLimit ? moveWeightsOut(proto, path) : nullptr;
  if (proto.ByteSizeLong() > kMaxMessageBytes) {
    throw badInput("cannot write {}: even without its weights it is over 2 GiB", path.string());
  }
  FileStream(file).write(proto);
  if (weights) weights->commit();
  file.commit();
}

}  // namespace graft::graph
