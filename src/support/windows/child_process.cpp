#include "support/child_process.h"

#include <algorithm>

#include "support/files.h"
#include "support/system.h"
#include "support/windows/launch.h"

namespace graft {
namespace fs = std::filesystem;
namespace {

constexpr DWORD kBufferBytes = 4 << 20;

// CreateProcess would look in the current folder first, where anyone's file may lie.
fs::path findProgram(const std::string& name) {
  for (const fs::path& folder : foldersOfVariable("PATH")) {
    const fs::path file = folder / (name + ".exe");
    if (std::error_code ignored; fs::is_regular_file(file, ignored)) return file;
  }
  throw std::system_error(std::make_error_code(std::errc::no_such_file_or_directory));
}

// As the C runtime splits a command line: backslashes count double only before a quote.
std::wstring commandLineOf(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    line += line.empty() ? "\"" : " \"";
    size_t backslashes = 0;
    for (const char c : word) {
      if (c == '"') line.append(backslashes + 1, '\\');
      backslashes = c == '\\' ? backslashes + 1 : 0;
      line += c;
    }
    line.append(backslashes, '\\') += '"';
  }
  return fs::path(line).native();
}

// What is in it dies when its handle is closed, also by the death of this process.
windows::Handle makeJob() {
  windows::Handle job(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  return job;
}

windows::Handle openLog(const fs::path& path, DWORD access, DWORD disposition, DWORD flags) {
  windows::Handle file = windows::own(
      CreateFileW(path.c_str(), access, windows::kShareAll, nullptr, disposition, flags, nullptr));
  if (!file) throw std::system_error(windows::lastError(), path.string());
  return file;
}

DWORD stepOf(size_t bytes) { return static_cast<DWORD>(std::min<size_t>(bytes, kBufferBytes)); }

}  // namespace

struct ChildProcess::State {
  windows::Handle job, process, pipe, log;
};

ChildProcess::ChildProcess(const std::vector<std::string>& words, Stream stream)
    : state_(std::make_unique<State>()) {
  const fs::path program = findProgram(words.at(0));
  // It is opened twice, so that reading does not move the place where the child writes.
  const fs::path log = temporaryNameIn(fs::temp_directory_path());
  state_->log =
      openLog(log, GENERIC_READ, CREATE_NEW, FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE);
  const windows::Handle errors = openLog(log, GENERIC_WRITE, OPEN_EXISTING, 0);
  windows::Pipe pipe = windows::makePipe(kBufferBytes);
  const bool reads = stream == Stream::kFromOutput;
  state_->job = makeJob();
  state_->process = windows::start({.program = program,
                                    .commandLine = commandLineOf(words),
                                    .streams = {reads ? nullptr : pipe.from.get(),
                                                reads ? pipe.to.get() : nullptr, errors.get()},
                                    .job = state_->job.get()});
  state_->pipe = std::move(reads ? pipe.from : pipe.to);
}

// The job also has what a launcher, such as Chocolatey's, has started.
ChildProcess::~ChildProcess() {
  TerminateJobObject(state_->job.get(), 1);
  if (state_->process) TerminateProcess(state_->process.get(), 1);
  finish();
}

bool ChildProcess::read(std::span<uint8_t> bytes) const {
  for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
    if (ReadFile(state_->pipe.get(), bytes.data(), stepOf(bytes.size()), &count, nullptr) == 0) {
      return false;
    }
  }
  return true;
}

bool ChildProcess::write(std::span<const uint8_t> bytes) const {
  for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
    if (WriteFile(state_->pipe.get(), bytes.data(), stepOf(bytes.size()), &count, nullptr) == 0) {
      return false;
    }
  }
  return true;
}

bool ChildProcess::finish() {
  const windows::Handle process = std::move(state_->process);
  if (!process) return false;
  state_->pipe.reset();
  WaitForSingleObject(process.get(), INFINITE);
  DWORD status = 1;
  GetExitCodeProcess(process.get(), &status);
  return status == 0;
}

std::string ChildProcess::log() const {
  std::string text(1 << 20, '\0');
  OVERLAPPED fromStart{};
  DWORD count = 0;
  ReadFile(state_->log.get(), text.data(), stepOf(text.size()), &count, &fromStart);
  text.resize(count);
  return text;
}

}  // namespace graft
