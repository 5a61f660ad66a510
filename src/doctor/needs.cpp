#include "doctor/needs.h"

#include <algorithm>
#include <deque>

#include "doctor/versions.h"
#include "runtime/messages.h"
#include "support/error.h"

namespace graft::doctor {
namespace fs = std::filesystem;
namespace {

using State = NeededLibrary::State;

bool isAnyOf(std::string_view family, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, family) != names.end();
}

bool isPartOfWindows(std::string_view family) {
  return family.starts_with("api-ms-") || family.starts_with("ext-ms-") ||
         isAnyOf(family,
                 {"advapi32", "bcrypt",   "cfgmgr32", "crypt32", "d3d12",   "dbghelp",  "dxcore",
                  "dxgi",     "kernel32", "msvcrt",   "ntdll",   "ole32",   "oleaut32", "setupapi",
                  "shell32",  "shlwapi",  "ucrtbase", "user32",  "version", "winmm",    "ws2"});
}

bool isLanguageRuntime(std::string_view family) {
  return family.starts_with("ld-linux") ||
         isAnyOf(family, {"c", "dl", "gcc_s", "m", "pthread", "rt", "stdc++", "util"});
}

bool comesWithTheMachine(std::string_view family) {
  return family.starts_with("msvcp") || family.starts_with("vcruntime") ||
         isAnyOf(family, {"cuda", "nvcuda"});
}

class Follower {
 public:
  explicit Follower(const Search& search) : search_(search) {}

  void alias(const std::string& name, const fs::path& file) { loaded_[name] = file; }

  // Breadth first. A library that is loaded already serves all that name it.
  Needs follow(const fs::path& file, const Folders& inherited,
               const std::vector<std::string>& optional) {
    result_ = {};
    loaded_[file.filename().string()] = file;
    pending_.push_back({file, inherited, false, optional});
    for (; !pending_.empty(); pending_.pop_front()) {
      try {
        visit(pending_.front());
      } catch (const Error& error) {
        result_.faults.push_back({"damaged-library", Finding::Severity::kError,
                                  error.message() + "; install it again", ""});
      }
    }
    return result_;
  }

 private:
  struct Visit {
    fs::path file;
    Folders inherited;
    bool optional;
    std::vector<std::string> later;
  };

  void visit(const Visit& user) {
    const Binary binary = readBinary(user.file);
    Folders rpath = foldersIn(binary.runpath.empty() ? binary.rpath : "", user.file);
    rpath.insert(rpath.end(), user.inherited.begin(), user.inherited.end());
    const auto take = [&](const std::string& name, bool optional) {
      const LibraryName parts(name);
      if (loaded_.contains(name) || (binary.windows && isPartOfWindows(parts.family))) return;
      NeededLibrary need{name, user.file.filename().string(), State::kFound,
                         search_.onPath(name, binary.runpath.empty() ? rpath : Folders(),
                                        foldersIn(binary.runpath, user.file)),
                         optional};
      if (need.file.empty()) lookFurther(need, parts.family);
      const bool usable = need.state == State::kFound || need.state == State::kOffPath;
      loaded_[name] = usable ? need.file : fs::path();
      // Those of the system name hundreds more, some of which exist only in other editions.
      if (usable && !search_.isInWindows(need.file)) {
        pending_.push_back({need.file, rpath, optional, {}});
      }
      const bool fine = need.state == State::kFound || need.state == State::kNotChecked;
      if (!fine || !isLanguageRuntime(parts.family)) result_.libraries.push_back(need);
    };
    for (const std::string& name : binary.needs) take(name, user.optional);
    for (const std::string& name : binary.delayed) take(name, true);
    for (const std::string& name : user.later) take(name, true);
    for (const auto& [name, versions] : binary.neededVersions) {
      checkVersions(user.file, loaded_[name], versions);
    }
  }

  void lookFurther(NeededLibrary& need, std::string_view family) const {
    if (!search_.native() && (comesWithTheMachine(family) || isLanguageRuntime(family))) {
      need.state = State::kNotChecked;
      return;
    }
    need.state = State::kOffPath;
    need.file = search_.offPath(need.name);
    if (!need.file.empty()) return;
    need.file = search_.otherVersion(need.name);
    need.state = need.file.empty() ? State::kMissing : State::kOtherVersion;
  }

  void checkVersions(const fs::path& user, const fs::path& library,
                     const std::vector<std::string>& wanted) {
    if (library.empty()) return;
    const std::vector<std::string> versions = readBinary(library).versions;
    for (const std::string& version : wanted) {
      if (versions.empty() || std::ranges::count(versions, version) > 0) continue;
      const auto known = runtime::messagesIn(version + " not found");
      const char* fix = known.empty() ? "use a build for an older system" : known[0]->fix;
      result_.faults.push_back(
          {known.empty() ? "old-system" : known[0]->id, Finding::Severity::kError,
           fmt::format("{} needs the version {} of {}, which lacks it; {}",
                       user.filename().string(), version, library.string(), fix),
           ""});
      return;
    }
  }

  const Search& search_;
  std::map<std::string, fs::path> loaded_;  // empty for one that was not found
  std::deque<Visit> pending_;
  Needs result_;
};

}  // namespace

const NeededLibrary* Needs::find(std::string_view family) const {
  const auto found = std::ranges::find_if(libraries, [&](const NeededLibrary& need) {
    return LibraryName(need.name).family == family;
  });
  return found == libraries.end() ? nullptr : &*found;
}

int Needs::majorOf(std::initializer_list<std::string_view> families) const {
  for (const std::string_view family : families) {
    if (const NeededLibrary* need = find(family)) return LibraryName(need->name).major;
  }
  return -1;
}

Needs needsOf(const fs::path& file, const fs::path& ort, const Search& search,
              const std::vector<std::string>& optional) {
  Follower follower(search);
  Needs own = follower.follow(ort, {}, {});
  if (file == ort) return own;
  follower.alias("libonnxruntime.so.1", ort);
  const Binary main = readBinary(ort);
  return follower.follow(file, foldersIn(main.runpath.empty() ? main.rpath : "", ort), optional);
}

}  // namespace graft::doctor
