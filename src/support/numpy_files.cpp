#include "support/numpy_files.h"

#include <miniz.h>

#include <charconv>
#include <cstring>
#include <map>
#include <memory>
#include <string_view>

#include "support/bytes.h"
#include "support/error.h"
#include "support/files.h"

namespace graft {
namespace {

constexpr uint64_t kMaxBytes = uint64_t{4} << 30;  // of a file, and of its arrays when unpacked

// In a header like {'descr': '<f4', 'shape': (1, 3)}, the text between two marks after a key.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const size_t at = header.find(key);
  const size_t begin = at == std::string_view::npos ? at : header.find(open, at + key.size());
  const size_t end = begin == std::string_view::npos ? begin : header.find(close, begin + 1);
  if (end == std::string_view::npos) throw badInput("its header lacks {}", key);
  return header.substr(begin + 1, end - begin - 1);
}

const std::map<std::string_view, ElementType>& typeCodes() {
  using enum ElementType;
  static const std::map<std::string_view, ElementType> kCodes = {
      {"<f2", kHalf},  {"<f4", kFloat},  {"<f8", kDouble}, {"|b1", kBool},
      {"|i1", kInt8},  {"<i2", kInt16},  {"<i4", kInt32},  {"<i8", kInt64},
      {"|u1", kUint8}, {"<u2", kUint16}, {"<u4", kUint32}, {"<u8", kUint64}};
  return kCodes;
}

ElementType elementType(std::string_view code) {
  const auto found = typeCodes().find(code);
  if (found == typeCodes().end()) {
    throw badInput("its type is '{}'; expected little-endian numbers", code);
  }
  return found->second;
}

Shape parseShape(std::string_view text) {
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of(", ", at)) != std::string_view::npos;) {
    const auto result = std::from_chars(text.data() + at, text.end(), shape.emplace_back());
    if (result.ec != std::errc()) throw badInput("its shape ({}) is not a list of sizes", text);
    at = static_cast<size_t>(result.ptr - text.data());
  }
  return shape;
}

// NumPy saves a transposed array as it lies in memory, first axis fastest.
void copyFromFortranOrder(const char* from, const Tensor& to) {
  const Shape& shape = to.shape();
  const size_t size = sizeOf(to.type());
  for (int64_t index = 0; index < to.size(); ++index) {
    int64_t target = 0;
    int64_t rest = index;
    for (const int64_t dim : shape) {
      target = target * dim + rest % dim;
      rest /= dim;
    }
    std::memcpy(to.bytes().data() + target * size, from + index * size, size);
  }
}

Tensor parseArray(std::string_view bytes) {
  if (!bytes.starts_with("\x93NUMPY")) throw badInput("it is not a NumPy array");
  const bool narrow = littleEndian<uint8_t>(bytes, 6) == 1;
  const uint64_t start = narrow ? 10 : 12;
  const uint64_t length =
      narrow ? littleEndian<uint16_t>(bytes, 8) : littleEndian<uint32_t>(bytes, 8);
  const std::string_view header = slice(bytes, start, length);
  const ElementType type = elementType(field(header, "'descr'", '\'', '\''));
  const Shape shape = parseShape(field(header, "'shape'", '(', ')'));
  const uint64_t count = std::min<uint64_t>(elementCount(shape), kMaxBytes + 1);
  const std::string_view data = slice(bytes, start + length, count * sizeOf(type));
  Tensor tensor(type, shape);
  if (field(header, "'fortran_order'", ' ', ',') == "True") {
    copyFromFortranOrder(data.data(), tensor);
  } else {
    std::memcpy(tensor.bytes().data(), data.data(), data.size());
  }
  return tensor;
}

std::vector<NamedTensor> parseArchive(std::string_view bytes) {
  mz_zip_archive zip{};
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_end)> closer(&zip, mz_zip_end);
  const auto check = [&](mz_bool succeeded) {
    if (succeeded != MZ_FALSE) return;
    throw badInput("it is not a whole ZIP archive as NumPy writes them: {}",
                   mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  };
  check(mz_zip_reader_init_mem(&zip, bytes.data(), bytes.size(), 0));
  constexpr uint64_t kBestDeflateRatio = 1032;
  const uint64_t limit = std::min(kMaxBytes, bytes.size() * kBestDeflateRatio);
  uint64_t total = 0;
  std::vector<NamedTensor> arrays;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&zip); ++index) {
    mz_zip_archive_file_stat entry{};
    check(mz_zip_reader_file_stat(&zip, index, &entry));
    if (entry.m_uncomp_size > limit - total) {
      throw badInput("its arrays claim more than {} bytes, the limit for this file", limit);
    }
    total += entry.m_uncomp_size;
    std::string array(entry.m_uncomp_size, '\0');
    check(mz_zip_reader_extract_to_mem(&zip, index, array.data(), array.size(), 0));
    std::string_view name = entry.m_filename;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    arrays.push_back({std::string(name), parseArray(array)});
  }
  return arrays;
}

std::string npyOf(const NamedTensor& array) {
  constexpr size_t kPrefix = 10;
  const Tensor& tensor = array.tensor;
  const auto code =
      std::ranges::find(typeCodes(), tensor.type(), [](const auto& x) { return x.second; });
  if (code == typeCodes().end()) {
    throw badInput("'{}' is {}, which NumPy does not have", array.name, nameOf(tensor.type()));
  }
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{})}}", code->first,
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  header.append(63 - (kPrefix + header.size()) % 64, ' ').push_back('\n');
  std::string bytes = "\x93NUMPY";
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return bytes.append(header).append(reinterpret_cast<const char*>(tensor.bytes().data()),
                                     tensor.bytes().size());
}

}  // namespace

void writeNpz(const std::filesystem::path& path, std::span<const NamedTensor> arrays) {
  mz_zip_archive zip{};
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_end)> closer(&zip, mz_zip_end);
  const auto check = [&](mz_bool succeeded) {
    if (succeeded != MZ_FALSE) return;
    throw badInput("cannot write {}: {}", path.string(),
                   mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  };
  check(mz_zip_writer_init_heap(&zip, 0, 0));
  for (const NamedTensor& array : arrays) {
    const std::string bytes = npyOf(array);
    // A name in a ZIP file may not start with a slash.
    const std::string name =
        array.name.substr(std::min(array.name.find_first_not_of('/'), array.name.size()));
    check(mz_zip_writer_add_mem(&zip, (name + ".npy").c_str(), bytes.data(), bytes.size(),
                                MZ_NO_COMPRESSION));
  }
  void* data = nullptr;
  size_t size = 0;
  check(mz_zip_writer_finalize_heap_archive(&zip, &data, &size));
  const std::unique_ptr<void, decltype(&mz_free)> owner(data, mz_free);
  AtomicFile file(path);
  file.write({static_cast<const char*>(data), size});
  file.commit(/*durable=*/false);
}

bool isNumpyFile(const std::filesystem::path& path) {
  const std::string extension = extensionOf(path);
  return extension == ".npy" || extension == ".npz";
}

std::vector<NamedTensor> readNumpyFile(const std::filesystem::path& path) {
  const std::string bytes = readFile(path, kMaxBytes);
  try {
    if (bytes.starts_with("PK")) return parseArchive(bytes);
    return {{"", parseArray(bytes)}};
  } catch (const Error& error) {
    throw badInput("cannot read {}: {}", path.string(), error.message());
  }
}

}  // namespace graft
