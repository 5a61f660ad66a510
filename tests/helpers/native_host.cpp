// Runs models for the Python tests where there is no Python: under qemu-user and Wine, and in the
// mock of ORT's GPU build.
//
//   graft_native_host ORT [cpu|cuda]
//
// With a provider, ORT's warnings are shown.
//
// Everything on standard input and output is a field: 8 bytes of length, then that many bytes. A
// list is its length, then its items. A tensor is ONNX's element type, the shape and the elements.
// A request is a verb, the name of a session, and then:
//
//   open   the members of Setup
//   run    a list of names with tensors; it runs on a new thread, beside the requests after it
//   time   the same list, and a number of runs; its one output is the seconds of each
//   close  nothing
//
// The answers come in the order of the requests: an error, or an empty field and a list of tensors.
#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <future>
#include <map>

#include "engine/ort.h"
#include "engine/paths.h"
#include "support/shared_library.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

namespace {

namespace op = graft::op;
using graft::engine::create;
using graft::engine::Owned;
using graft::engine::pathFromUtf8;

std::string readField() {
  uint64_t size = 0;
  if (std::fread(&size, 8, 1, stdin) != 1) std::exit(1);
  std::string bytes(size, '\0');
  if (std::fread(bytes.data(), 1, size, stdin) != size) std::exit(1);
  return bytes;
}

int readNumber() { return std::stoi(readField()); }

// Each item reads itself as it is made.
template <class Item>
std::vector<Item> readList() {
  return std::vector<Item>(readNumber());
}

struct Library {
  std::filesystem::path file = pathFromUtf8(readField());
};

struct Entry {
  std::string key = readField();
  std::string value = readField();
};

struct Setup {
  /// One of these two is empty.
  std::string model = readField();
  std::filesystem::path file = pathFromUtf8(readField());
  int threads = readNumber();
  bool optimise = readNumber() != 0;
  std::vector<Library> libraries = readList<Library>();
  std::vector<Entry> entries = readList<Entry>();
  /// Of the environment, while the session is made.
  std::vector<Entry> variables = readList<Entry>();
};

struct Input {
  std::string name = readField();
  int type = readNumber();
  std::string shape = readField();
  std::string data = readField();
};

void addField(std::string& to, const void* data, uint64_t size) {
  to.append(reinterpret_cast<const char*>(&size), 8);
  if (size > 0) to.append(static_cast<const char*>(data), size);
}

void addText(std::string& to, const std::string& text) { addField(to, text.data(), text.size()); }

std::string successWith(size_t tensors) {
  std::string answer;
  addText(answer, "");
  addText(answer, std::to_string(tensors));
  return answer;
}

void addTensor(std::string& to, int type, const op::Shape& shape, const void* data) {
  constexpr std::array<size_t, 17> kSizes = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 8, 16, 2};
  size_t bytes = kSizes.at(type);
  for (const int64_t size : shape) bytes *= size;
  addText(to, std::to_string(type));
  addField(to, shape.data(), 8 * shape.size());
  addField(to, data, bytes);
}

// An empty value removes it. On Windows no C runtime hears of this, as with Python's os.environ.
void setVariable(const std::string& name, const std::string& value) {
#ifdef _WIN32
  SetEnvironmentVariableW(pathFromUtf8(name).c_str(),
                          value.empty() ? nullptr : pathFromUtf8(value).c_str());
#else
  value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
#endif
}

class Runner {
 public:
  Runner(const OrtApi& api, std::string_view provider) : api_(api), onCuda_(provider == "cuda") {
    check(api.CreateEnv(provider.empty() ? ORT_LOGGING_LEVEL_FATAL : ORT_LOGGING_LEVEL_WARNING,
                        "host", &environment_));
    check(api.DisableTelemetryEvents(environment_));
    check(api.CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory_));
    check(api.GetAllocatorWithDefaultOptions(&allocator_));
  }

  std::shared_ptr<OrtSession> open(const Setup& setup) const {
    const auto options = create(api_, api_.ReleaseSessionOptions, api_.CreateSessionOptions);
    check(api_.SetIntraOpNumThreads(options.get(), setup.threads));
    if (!setup.optimise) {
      check(api_.SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
    }
    for (const auto& [key, value] : setup.entries) {
      check(api_.AddSessionConfigEntry(options.get(), key.c_str(), value.c_str()));
    }
    for (const Library& library : setup.libraries) {
      check(api_.RegisterCustomOpsLibrary_V2(options.get(), library.file.c_str()));
    }
    if (onCuda_) {
      const auto cuda =
          create(api_, api_.ReleaseCUDAProviderOptions, api_.CreateCUDAProviderOptions);
      check(api_.SessionOptionsAppendExecutionProvider_CUDA_V2(options.get(), cuda.get()));
    }
    if (setup.model.empty()) {
      return create(api_, api_.ReleaseSession, api_.CreateSession, environment_, setup.file.c_str(),
                    options.get());
    }
    return create(api_, api_.ReleaseSession, api_.CreateSessionFromArray, environment_,
                  setup.model.data(), setup.model.size(), options.get());
  }

  std::string run(OrtSession* session, std::vector<Input>& inputs) const {
    const std::vector<Owned<OrtValue>> outputs = outputsOf(session, inputs);
    std::string answer = successWith(outputs.size());
    for (const auto& output : outputs) {
      const graft::engine::TensorType type(api_, output.get());
      addTensor(answer, type.element, type.shape, graft::engine::dataOf(api_, output.get()));
    }
    return answer;
  }

  std::string time(OrtSession* session, std::vector<Input>& inputs, int runs) const {
    using Clock = std::chrono::steady_clock;
    std::vector<double> seconds(runs);
    for (double& taken : seconds) {
      const Clock::time_point start = Clock::now();
      outputsOf(session, inputs);
      taken = std::chrono::duration<double>(Clock::now() - start).count();
    }
    std::string answer = successWith(1);
    addTensor(answer, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, {runs}, seconds.data());
    return answer;
  }

 private:
  void check(OrtStatus* status) const { op::detail::check(api_, status); }

  std::vector<Owned<OrtValue>> outputsOf(OrtSession* session, std::vector<Input>& inputs) const {
    if (session == nullptr) op::fail("the session is not open");
    std::vector<std::shared_ptr<void>> owners;
    std::vector<const char*> inputNames;
    std::vector<OrtValue*> values;
    for (Input& input : inputs) {
      op::Shape shape(input.shape.size() / 8);
      if (!shape.empty()) std::memcpy(shape.data(), input.shape.data(), input.shape.size());
      check(api_.CreateTensorWithDataAsOrtValue(
          memory_, input.data.data(), input.data.size(), shape.data(), shape.size(),
          static_cast<ONNXTensorElementDataType>(input.type), &values.emplace_back()));
      owners.emplace_back(values.back(), api_.ReleaseValue);
      inputNames.push_back(input.name.c_str());
    }
    size_t count = 0;
    check(api_.SessionGetOutputCount(session, &count));
    std::vector<char*> names(count);
    for (size_t i = 0; i < count; ++i) {
      check(api_.SessionGetOutputName(session, i, allocator_, &names[i]));
      owners.emplace_back(names[i], [this](void* name) { allocator_->Free(allocator_, name); });
    }
    std::vector<OrtValue*> results(count);
    check(api_.Run(session, nullptr, inputNames.data(), values.data(), values.size(), names.data(),
                   count, results.data()));
    std::vector<Owned<OrtValue>> outputs;
    outputs.reserve(count);
    for (OrtValue* result : results) outputs.emplace_back(result, api_.ReleaseValue);
    return outputs;
  }

  const OrtApi& api_;
  bool onCuda_;
  OrtEnv* environment_ = nullptr;
  OrtMemoryInfo* memory_ = nullptr;
  OrtAllocator* allocator_ = nullptr;
};

// `earlier` ends when the answers before this one are written.
template <class Work>
void answer(const Work& work, std::future<void> earlier = {}) {
  std::string text;
  try {
    text = work();
  } catch (const std::invalid_argument& error) {
    addText(text, error.what());
  }
  if (earlier.valid()) earlier.get();
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void serve(const Runner& runner) {
  std::map<std::string, std::shared_ptr<OrtSession>> sessions;
  std::future<void> running;
  while (std::ungetc(std::getc(stdin), stdin) != EOF) {
    const std::string verb = readField();
    std::shared_ptr<OrtSession>& session = sessions[readField()];
    if (verb == "run") {
      running = std::async(std::launch::async, [&, used = session.get(), inputs = readList<Input>(),
                                                earlier = std::move(running)]() mutable {
        answer([&] { return runner.run(used, inputs); }, std::move(earlier));
      });
      continue;
    }
    if (running.valid()) running.get();
    if (verb == "time") {
      std::vector<Input> inputs = readList<Input>();
      answer([&, runs = readNumber()] { return runner.time(session.get(), inputs, runs); });
      continue;
    }
    session.reset();
    if (verb == "close") {
      answer([] { return successWith(0); });
      continue;
    }
    const Setup setup;
    for (const auto& [name, value] : setup.variables) setVariable(name, value);
    answer([&] {
      session = runner.open(setup);
      return successWith(0);
    });
    for (const Entry& variable : setup.variables) setVariable(variable.key, "");
  }
}

}  // namespace

int main(int argc, char** argv) {
#ifdef _WIN32
  _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
#endif
  try {
    const graft::SharedLibrary ort(std::filesystem::absolute(argc > 1 ? argv[1] : ""));
    if (!ort) op::fail(ort.error());
    const OrtApiBase* base = ort.find<decltype(OrtGetApiBase)>("OrtGetApiBase")();
    serve(Runner(*base->GetApi(op::kApiVersion), argc > 2 ? argv[2] : ""));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}
