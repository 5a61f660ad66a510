#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace graft::graph {

/// A main graph, with its opsets, metadata and functions.
class Model {
 public:
  explicit Model(onnx::ModelProto proto);

  onnx::ModelProto toProto(Graph::Weights weights = Graph::Weights::kAll) const;
  /// Like toProto(), but the weights move, and the model is of no further use.
  onnx::ModelProto release();

  Graph& graph() const { return *graph_; }
  int64_t irVersion() const { return proto_.ir_version(); }
  void raiseIrVersion(int64_t version) { proto_.set_ir_version(std::max(irVersion(), version)); }
  /// The fields beside the graph.
  const onnx::ModelProto& header() const { return proto_; }
  bool hasFunctions() const { return proto_.functions_size() > 0; }

  /// The version of the standard opset; 0 if the model imports none.
  int64_t opset() const;
  /// Imports a domain, unless the model does so already.
  void importDomain(const std::string& domain, int64_t version);
  /// Removes the import, unless a node is of that domain.
  void dropDomain(const std::string& domain);

  /// The last entry for the key, which is the one that ORT uses.
  std::optional<std::string> metadata(std::string_view key) const;
  /// Leaves exactly one entry for the key.
  void setMetadata(const std::string& key, const std::string& value);

 private:
  onnx::ModelProto proto_;  // without the graph
  std::unique_ptr<Graph> graph_;
};

}  // namespace graft::graph
