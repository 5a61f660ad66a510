#include "doctor/binary.h"

#include <algorithm>
#include <cstring>
#include <fstream>

#include "support/error.h"
#include "support/files.h"

namespace graft::doctor {
namespace {

constexpr uint64_t kMaxEntries = 1 << 20;

// Reads little-endian numbers and strings, and refuses what lies outside the file.
class FileView {
 public:
  explicit FileView(const std::filesystem::path& file)
      : file_(file), size_(sizeOfFile(file)), stream_(file, std::ios::binary) {
    if (!stream_) throw badInput("cannot read {}", file.string());
  }

  uint64_t size() const { return size_; }

  [[noreturn]] void refuse() const {
    throw badInput("{} is cut short or damaged", file_.string()).hint("install it again");
  }

  void require(uint64_t at, uint64_t count) const {
    if (at > size_ || count > size_ - at) refuse();
  }

  std::string bytes(uint64_t at, uint64_t count) {
    require(at, count);
    if (++reads_ > 4 * kMaxEntries) refuse();  // a table that runs in a circle
    std::string text(count, '\0');
    stream_.seekg(static_cast<std::streamoff>(at));
    if (!stream_.read(text.data(), static_cast<std::streamsize>(count))) refuse();
    return text;
  }

  uint64_t number(uint64_t at, size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, bytes(at, width).data(), width);
    return value;
  }

  std::string text(uint64_t at, uint64_t maximum = 4096) {
    require(at, 1);
    std::string found = bytes(at, std::min(maximum, size_ - at));
    found.resize(std::min(found.find('\0'), found.size()));
    return found;
  }

 private:
  std::filesystem::path file_;
  uint64_t size_;
  std::ifstream stream_;
  uint64_t reads_ = 0;
};

std::string processorOf(uint64_t machine) {
  if (machine == 62 || machine == 0x8664) return "x64";
  if (machine == 183 || machine == 0xAA64) return "arm64";
  return machine == 3 || machine == 0x14C ? "x86" : std::to_string(machine);
}

class ElfReader {
 public:
  explicit ElfReader(FileView& file) : file_(file) {}

  Binary read(bool withExports) {
    binary_.processor = processorOf(file_.number(18, 2));
    if (file_.number(4, 2) != 0x0102) return binary_;  // only 64 bits, little-endian, could serve
    table_ = file_.number(40, 8);
    const uint64_t count = file_.number(60, 2);
    if (count == 0) file_.refuse();
    const uint64_t names = sectionAt(file_.number(62, 2)).start;
    for (uint64_t i = 0; i < count; ++i) {
      const Section section = sectionAt(i);
      binary_.sections.push_back(file_.text(names + section.name, 64));
      if (section.type == 6) readDynamic(section);
      if (section.type == 11 && withExports) readSymbols(section);
      if (section.type == 0x6FFFFFFD) readVersions(section);
      if (section.type == 0x6FFFFFFE) readNeededVersions(section);
    }
    return binary_;
  }

 private:
  struct Section {
    uint64_t name, type, start, size, link, count;
  };

  Section sectionAt(uint64_t index) {
    const uint64_t at = table_ + 64 * index;
    return {file_.number(at, 4),      file_.number(at + 4, 4),  file_.number(at + 24, 8),
            file_.number(at + 32, 8), file_.number(at + 40, 4), file_.number(at + 44, 4)};
  }

  void readDynamic(const Section& section) {
    const uint64_t strings = sectionAt(section.link).start;
    for (uint64_t at = section.start; at - section.start < section.size; at += 16) {
      const uint64_t tag = file_.number(at, 8);
      const auto text = [&] { return file_.text(strings + file_.number(at + 8, 8)); };
      if (tag == 0) break;
      if (tag == 1) binary_.needs.push_back(text());
      if (tag == 15) binary_.rpath = text();
      if (tag == 29) binary_.runpath = text();
    }
  }

  void readSymbols(const Section& section) {
    const uint64_t strings = sectionAt(section.link).start;
    for (uint64_t at = section.start; at - section.start < section.size; at += 24) {
      if (file_.number(at + 6, 2) == 0) continue;  // undefined
      binary_.exports.push_back(file_.text(strings + file_.number(at, 4), 256));
    }
  }

  // Calls visit(place) for up to `count` records, each of which has the distance to the next.
  template <class Visit>
  void walk(uint64_t at, uint64_t count, uint64_t nextField, const Visit& visit) {
    for (uint64_t step = 1; count > 0 && step != 0; --count, at += step) {
      visit(at);
      step = file_.number(at + nextField, 4);
    }
  }

  void readVersions(const Section& section) {
    const uint64_t strings = sectionAt(section.link).start;
    walk(section.start, section.count, 16, [&](uint64_t at) {
      const uint64_t name = file_.number(at + file_.number(at + 12, 4), 4);
      binary_.versions.push_back(file_.text(strings + name, 256));
    });
  }

  void readNeededVersions(const Section& section) {
    const uint64_t strings = sectionAt(section.link).start;
    walk(section.start, section.count, 12, [&](uint64_t at) {
      auto& versions = binary_.neededVersions[file_.text(strings + file_.number(at + 4, 4))];
      walk(at + file_.number(at + 8, 4), file_.number(at + 2, 2), 12, [&](uint64_t one) {
        if ((file_.number(one + 4, 2) & 2) != 0) return;  // weak
        versions.push_back(file_.text(strings + file_.number(one + 8, 4), 256));
      });
    });
  }

  FileView& file_;
  Binary binary_;
  uint64_t table_ = 0;
};

class PeReader {
 public:
  explicit PeReader(FileView& file) : file_(file) {}

  Binary read(bool withExports) {
    const uint64_t header = file_.number(60, 4);
    if (file_.number(header, 4) != 0x4550) file_.refuse();
    Binary binary{.windows = true, .processor = processorOf(file_.number(header + 4, 2))};
    directories_ = header + 24 + (file_.number(header + 24, 2) == 0x20B ? 112 : 96);
    uint64_t at = header + 24 + file_.number(header + 20, 2);
    for (uint64_t left = file_.number(header + 6, 2); left > 0; --left, at += 40) {
      const Section& section = sections_.emplace_back(
          Section{file_.number(at + 12, 4), file_.number(at + 16, 4), file_.number(at + 20, 4)});
      file_.require(section.start, section.size);
      binary.sections.push_back(file_.text(at, 8));
      if (binary.sections.back() == ".rsrc") binary.release = releaseIn(section);
    }
    binary.needs = importsOf(1, 20, 12);
    binary.delayed = importsOf(13, 32, 4);
    if (const uint64_t table = directory(0); table != 0 && withExports) {
      for (uint64_t i = 0; i < file_.number(table + 24, 4); ++i) {
        const uint64_t name = file_.number(placeOf(file_.number(table + 32, 4)) + 4 * i, 4);
        binary.exports.push_back(file_.text(placeOf(name), 256));
      }
    }
    return binary;
  }

 private:
  struct Section {
    uint64_t address, size, start;
  };

  uint64_t placeOf(uint64_t address) const {
    for (const Section& section : sections_) {
      if (address - section.address < section.size) {
        return section.start + address - section.address;
      }
    }
    file_.refuse();
  }

  // 0 if there is none.
  uint64_t directory(uint64_t index) {
    const uint64_t address = file_.number(directories_ + 8 * index, 4);
    return address == 0 ? 0 : placeOf(address);
  }

  std::vector<std::string> importsOf(uint64_t index, uint64_t recordSize, uint64_t nameField) {
    std::vector<std::string> names;
    for (uint64_t at = directory(index); at != 0; at += recordSize) {
      const uint64_t name = file_.number(at + nameField, 4);
      if (name == 0) break;
      names.push_back(file_.text(placeOf(name), 256));
    }
    return names;
  }

  // The fixed part of the version resource begins with a signature.
  std::string releaseIn(const Section& section) {
    const std::string start = file_.bytes(section.start, std::min(section.size, kMaxEntries));
    const size_t found = start.find("\xBD\x04\xEF\xFE");
    if (found == std::string::npos) return {};
    const uint64_t at = section.start + found;
    return fmt::format("{}.{}.{}", file_.number(at + 10, 2), file_.number(at + 8, 2),
                       file_.number(at + 14, 2));
  }

  FileView& file_;
  uint64_t directories_ = 0;
  std::vector<Section> sections_;
};

}  // namespace

Binary readBinary(const std::filesystem::path& file, bool withExports) {
  FileView view(file);
  const std::string start = view.bytes(0, std::min<uint64_t>(view.size(), 4));
  if (start == "\177ELF") return ElfReader(view).read(withExports);
  if (start.starts_with("MZ")) return PeReader(view).read(withExports);
  throw badInput("{} is not a library for Linux or Windows", file.string());
}

}  // namespace graft::doctor
