#include "support/cleanup.h"

#include "support/files.h"
#include "support/paths.h"
#include "support/windows/launch.h"

namespace graft {
namespace fs = std::filesystem;
namespace {

// The end of the watcher's input means that we have died. It tries many times, since Windows
// removes nothing that a dying child of ours still has open. The path is in a variable that is
// expanded last, so none of its characters means anything to cmd.
constexpr const wchar_t* kWatcher =
    LR"(cmd /d /q /v:on /c set /p line=& del /q "!litter!" & )"
    LR"(for /l %n in (1,1,5000) do if exist "!litter!" rd /s /q "!litter!")";

}  // namespace

struct Cleanup::Watcher {
  windows::Handle input, process;
};

Cleanup::Cleanup(const fs::path& path) : path_(absolutePath(path)) {
  const fs::path root = environmentValue("SystemRoot");
  if (root.empty()) return;
  // Wine's cmd expands what the variable holds, so that is only the name where it can be. A share
  // cannot be cmd's current folder.
  const fs::path folder = path_.has_root_name() ? path_.parent_path() : root;
  const fs::path litter = path_.has_root_name() ? path_.filename() : path_;
  try {
    windows::Pipe pipe = windows::makePipe(0);
    windows::Handle process = windows::start({.program = root / "System32" / "cmd.exe",
                                              .commandLine = kWatcher,
                                              .streams = {pipe.from.get()},
                                              .environment = L"litter=" + litter.native() + L'\0' +
                                                             L"SystemRoot=" + root.native() + L'\0',
                                              .folder = folder});
    watcher_ = std::make_unique<Watcher>(std::move(pipe.to), std::move(process));
  } catch (const std::system_error&) {  // the destructor alone removes it
  }
}

Cleanup::~Cleanup() { run(); }

void Cleanup::run() noexcept {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  if (!watcher_) return;
  TerminateProcess(watcher_->process.get(), 0);
  WaitForSingleObject(watcher_->process.get(), INFINITE);
  watcher_.reset();
}

}  // namespace graft
