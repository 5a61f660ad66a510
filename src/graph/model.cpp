#include "graph/model.h"

#include <algorithm>

namespace graft::graph {
namespace {

bool sameDomain(std::string_view a, std::string_view b) {
  const auto standard = [](std::string_view name) { return name.empty() || name == "ai.onnx"; };
  return a == b || (standard(a) && standard(b));
}

}  // namespace

Model::Model(onnx::ModelProto proto)
    : proto_(std::move(proto)),
      graph_(std::make_unique<Graph>(std::move(*proto_.mutable_graph()))) {
  proto_.clear_graph();
}

onnx::ModelProto Model::toProto(Graph::Weights weights) const {
  onnx::ModelProto proto = proto_;
  *proto.mutable_graph() = graph_->toProto(weights);
  return proto;
}

onnx::ModelProto Model::release() {
  onnx::ModelProto proto = std::move(proto_);
  *proto.mutable_graph() = graph_->release();
  return proto;
}

int64_t Model::opset() const {
  for (const auto& entry : proto_.opset_import()) {
    if (sameDomain(entry.domain(), "")) return entry.version();
  }
  return 0;
}

void Model::importDomain(const std::string& domain, int64_t version) {
  const auto imports = [&](const auto& entry) { return sameDomain(entry.domain(), domain); };
  if (std::ranges::any_of(proto_.opset_import(), imports)) return;
  auto* entry = proto_.add_opset_import();
  entry->set_domain(domain);
  entry->set_version(version);
}

void Model::dropDomain(const std::string& domain) {
  bool used = hasFunctions() || sameDomain(domain, "");
  graph_->forEachNode([&](const Node& node) { used |= node.domain() == domain; });
  if (used) return;
  auto& entries = *proto_.mutable_opset_import();
  entries.erase(std::remove_if(entries.begin(), entries.end(),
                               [&](const auto& entry) { return entry.domain() == domain; }),
                entries.end());
}

std::optional<std::string> Model::metadata(std::string_view key) const {
  std::optional<std::string> value;
  for (const auto& entry : proto_.metadata_props()) {
    if (entry.key() == key) value = entry.value();
  }
  return value;
}

void Model::setMetadata(const std::string& key, const std::string& value) {
  auto& entries = *proto_.mutable_metadata_props();
  const auto matches = [&](const auto& entry) { return entry.key() == key; };
  const auto first = std::ranges::find_if(entries, matches);
  if (first == entries.end()) {
    auto* entry = entries.Add();
    entry->set_key(key);
    entry->set_value(value);
    return;
  }
  first->set_value(value);
  entries.erase(std::remove_if(first + 1, entries.end(), matches), entries.end());
}

}  // namespace graft::graph
