#include "support/windows/launch.h"

#include <cstddef>
#include <vector>

namespace graft::windows {
namespace {

void require(BOOL succeeded) {
  if (succeeded == 0) throw std::system_error(lastError());
}

Handle inheritable(HANDLE stream) {
  Handle none;
  if (stream == nullptr) {
    none = own(CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE, kShareAll, nullptr, OPEN_EXISTING,
                           0, nullptr));
  }
  HANDLE copy = nullptr;
  require(DuplicateHandle(GetCurrentProcess(), none ? none.get() : stream, GetCurrentProcess(),
                          &copy, 0, TRUE, DUPLICATE_SAME_ACCESS));
  return Handle(copy);
}

}  // namespace

Pipe makePipe(DWORD bytes) {
  HANDLE from = nullptr;
  HANDLE to = nullptr;
  require(CreatePipe(&from, &to, nullptr, bytes));
  return {Handle(from), Handle(to)};
}

Handle start(Launch launch) {
  const std::array copies = {inheritable(launch.streams[0]), inheritable(launch.streams[1]),
                             inheritable(launch.streams[2])};
  std::array inherited = {copies[0].get(), copies[1].get(), copies[2].get()};
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<std::byte> attributes(size);
  STARTUPINFOEXW startup{};
  startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data());
  require(InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size));
  const std::shared_ptr<void> deleter(startup.lpAttributeList, DeleteProcThreadAttributeList);
  require(UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                    inherited.data(), sizeof inherited, nullptr, nullptr));
  startup.StartupInfo.cb = sizeof startup;
  startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  startup.StartupInfo.hStdInput = inherited[0];
  startup.StartupInfo.hStdOutput = inherited[1];
  startup.StartupInfo.hStdError = inherited[2];
  PROCESS_INFORMATION started{};
  require(CreateProcessW(launch.program.c_str(), launch.commandLine.data(), nullptr, nullptr, TRUE,
                         CREATE_NO_WINDOW | CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT |
                             EXTENDED_STARTUPINFO_PRESENT,
                         launch.environment.empty() ? nullptr : launch.environment.data(),
                         launch.folder.empty() ? nullptr : launch.folder.c_str(),
                         &startup.StartupInfo, &started));
  const Handle thread(started.hThread);
  if (launch.job != nullptr) AssignProcessToJobObject(launch.job, started.hProcess);
  ResumeThread(thread.get());
  return Handle(started.hProcess);
}

}  // namespace graft::windows
