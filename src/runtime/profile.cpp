#include "runtime/profile.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "support/error.h"

namespace graft::runtime {
namespace {

// Times are microseconds.
struct Event {
  std::string name;
  std::string op;  // empty for a whole run
  int64_t start;
  int64_t duration;
};

// An event is noted as it ends, so a run follows its nodes, and a Loop those of its body. A
// function filters them because the whole file would take much memory.
std::vector<Event> readEvents(const std::filesystem::path& file) {
  using Json = nlohmann::json;
  constexpr std::string_view kSuffix = "_kernel_time";
  std::vector<Event> events;
  const auto take = [&](int depth, Json::parse_event_t kind, Json& json) {
    if (depth != 1 || kind != Json::parse_event_t::object_end) return true;
    std::string name = json.value("name", "");
    const bool node = name.ends_with(kSuffix);
    if (node) name.resize(name.size() - kSuffix.size());
    if (node || name == "model_run") {
      events.push_back({name, node ? json["args"].value("op_name", "?") : "",
                        json.value("ts", int64_t{0}), json.value("dur", int64_t{0})});
    }
    return false;
  };
  try {
    std::ignore = Json::parse(std::ifstream(file), take);
  } catch (const Json::exception& error) {
    throw badInput("ONNX Runtime's profile cannot be read").found(error.what());
  }
  return events;
}

}  // namespace

std::vector<NodeTimes> readProfile(const std::filesystem::path& file) {
  std::vector<NodeTimes> nodes;
  std::map<std::pair<std::string, std::string>, size_t> places;
  std::vector<const Event*> outermost;
  size_t run = 0;
  const std::vector<Event> events = readEvents(file);
  for (const Event& event : events) {
    if (event.op.empty()) {
      ++run;
      outermost.clear();
      continue;
    }
    int64_t own = event.duration;
    const bool holdsGraphs =
        event.op == "If" || event.op == "Loop" || event.op == "Scan" || event.op == "SequenceMap";
    for (; holdsGraphs && !outermost.empty() && outermost.back()->start >= event.start;
         outermost.pop_back()) {
      own -= outermost.back()->duration;
    }
    outermost.push_back(&event);
    const auto [place, first] = places.try_emplace({event.name, event.op}, nodes.size());
    if (first) nodes.push_back({event.name, event.op, {}});
    std::vector<double>& times = nodes[place->second].milliseconds;
    times.resize(run + 1);
    times[run] += static_cast<double>(std::max<int64_t>(own, 0)) / 1000;
  }
  for (NodeTimes& node : nodes) node.milliseconds.resize(run);
  return nodes;
}

}  // namespace graft::runtime
