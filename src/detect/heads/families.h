// The readers and decoders behind the table of head kinds. HeadReader and HeadDecoder explain them.
#pragma once

#include "detect/heads/evidence.h"

namespace graft::detect {

using Sources = std::span<graph::Value* const>;

/// One tensor of decoded candidates, or raw YOLOX.
std::optional<Head> readSingle(const Evidence& evidence, const HeadKind* asked);
/// The kind that `readSingle` finds in such channels, or null.
const HeadKind* singleKindOf(std::span<const Origin> channels);
/// Whether they are two corners, class scores and perhaps extras.
bool showsCorners(std::span<const Origin> channels);
std::optional<Head> readCorners(const Evidence& evidence, const HeadKind* asked);
std::optional<Head> readQueries(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeQueries(graph::Builder& build, Sources sources, const Head& head,
                            const passes::Inputs& inputs);

/// Boxes and scores in two tensors.
std::optional<Head> readPair(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodePair(graph::Builder& build, Sources sources, const Head& head,
                         const passes::Inputs& inputs);

/// A raw tensor for each stride: with anchors, with distance bins, or with bins and scores apart.
std::optional<Head> readAnchorLevels(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeAnchorLevels(graph::Builder& build, Sources sources, const Head& head,
                                 const passes::Inputs& inputs);
std::optional<Head> readBinLevels(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeBinLevels(graph::Builder& build, Sources sources, const Head& head,
                              const passes::Inputs& inputs);
std::optional<Head> readNanoDet(const Evidence& evidence, const HeadKind* asked);
std::optional<Head> readNanoDetPlus(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeNanoDet(graph::Builder& build, Sources sources, const Head& head,
                            const passes::Inputs& inputs);

std::optional<Head> readFastestDet(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeFastestDet(graph::Builder& build, Sources sources, const Head& head,
                               const passes::Inputs& inputs);
std::optional<Head> readBlaze(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeBlaze(graph::Builder& build, Sources sources, const Head& head,
                          const passes::Inputs& inputs);

std::optional<Head> readScrfd(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeScrfd(graph::Builder& build, Sources sources, const Head& head,
                          const passes::Inputs& inputs);
std::optional<Head> readYuNet(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeYuNet(graph::Builder& build, Sources sources, const Head& head,
                          const passes::Inputs& inputs);
std::optional<Head> readRetinaFace(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeRetinaFace(graph::Builder& build, Sources sources, const Head& head,
                               const passes::Inputs& inputs);

/// Logits and boxes for each query.
std::optional<Head> readDetr(const Evidence& evidence, const HeadKind* asked);
graph::Value* decodeDetr(graph::Builder& build, Sources sources, const Head& head,
                         const passes::Inputs& inputs);

/// Heads that give results.
std::optional<Head> readSemantic(const Evidence& evidence, const HeadKind* asked);
std::optional<Head> readPaddedRows(const Evidence& evidence, const HeadKind* asked);
std::optional<Head> readPluginRows(const Evidence& evidence, const HeadKind* asked);
std::optional<Head> readRowList(const Evidence& evidence, const HeadKind* asked);
std::optional<Head> readApart(const Evidence& evidence, const HeadKind* asked);
std::optional<Head> readClassifier(const Evidence& evidence, const HeadKind* asked);

}  // namespace graft::detect
