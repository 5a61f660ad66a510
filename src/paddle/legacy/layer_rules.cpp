// Products, convolutions, pooling, normalisation, resizing and detection.
#include <cmath>

#include "paddle/legacy/rule.h"
#include "support/error.h"

namespace graft::paddle::legacy {
namespace {

void scaledProduct(Rewrite& r) {
  const Slot product = r.step("matmul", {r.input("X"), r.input("Y")},
                              {{"transpose_x", number(r.op.flag("transpose_X"))},
                               {"transpose_y", number(r.op.flag("transpose_Y"))}});
  r.write("scale", {product, r.operand("#alpha=1")}, "Out");
}

// Both operands are matrices, once the axes before and after a given one are joined.
void flatProduct(Rewrite& r) {
  const auto joined = [&](const Slot& x, int64_t first, int64_t last) {
    if (first < 0 || first > last || last >= x.type->rank()) {
      throw badInput("its 'num_col_dims' do not fit the shapes of its inputs");
    }
    return r.step("flatten", {x},
                  {{"start_axis", numbers({first})}, {"stop_axis", numbers({last})}}, first - last);
  };
  const Slot x = r.input("X");
  const Slot y = r.input("Y");
  if (r.op.integer("y_num_col_dims", 1) != y.type->rank() - 1) {
    throw badInput("its second input has several axes of columns");
  }
  r.write("matmul",
          {joined(x, r.op.integer("x_num_col_dims", 1), x.type->rank() - 1),
           joined(y, 0, y.type->rank() - 2)},
          "Out");
}

// The first version has one scale for all axes, which only gives the size.
Rule firstResizing(const std::string& name) {
  return {name, [=](Rewrite& r) {
            const double scale = r.op.reals("scale").empty() ? 0 : r.op.real("scale", 0);
            const bool isSized = r.has("OutSize") || r.has("SizeTensor");
            r.op.attributes["scale"] = scale > 0 && !isSized ? number(scale) : Attribute();
            r.op.attributes["scales_only_size"] =
                number(r.has("Scale") || scale != std::floor(scale));
            const Slot given = r.operand("Scale");
            if (isSized) return r.write(name, "X OutSize SizeTensor*", "Out");
            r.write(name, {r.input("X"), r.operand("-"), r.operand("-"), given}, "Out");
          }};
}

// Its amounts are those of the top, bottom, left and right.
void padPlane(Rewrite& r) {
  const Ints given = r.op.ints("paddings");
  if (given.size() != 4) throw badInput("it has not 4 amounts");
  const bool last = r.op.text("data_format") == "NHWC";
  const std::string mode = r.op.text("mode", "constant");
  const Slot depth = r.scope.ints({last ? 1 : 2});
  const Slot padded = r.step("pad3d",
                             {r.step("unsqueeze", {r.input("X"), depth}, {}, 1),
                              r.scope.ints({given[2], given[3], given[0], given[1], 0, 0})},
                             {{"data_format", {.text = last ? "NDHWC" : "NCDHW"}},
                              {"mode", {.text = mode == "edge" ? "replicate" : mode}},
                              {"pad_value", number(r.op.real("pad_value", 0))}});
  r.write("squeeze", {padded, depth}, "Out");
}

void addDetection(Rules& table) {
  table.add("anchor_generator", "", "Input", "Anchors Variances");
  table.add("box_coder", "", "PriorBox PriorBoxVar TargetBox", "OutputBox");
  table.add("distribute_fpn_proposals", "", "FpnRois RoisNum",
            "MultiFpnRois* MultiLevelRoIsNum*:int32 RestoreIndex:int32");
  table.add("generate_proposals_v2", "generate_proposals",
            "Scores BboxDeltas ImShape Anchors Variances", "RpnRois RpnRoiProbs RpnRoisNum:int32",
            {{"pre_nms_topN", "pre_nms_top_n"}, {"post_nms_topN", "post_nms_top_n"}});
  table.add("matrix_nms", "", "BBoxes Scores", "Out Index:int32 RoisNum:int32");
  table.add("multiclass_nms multiclass_nms2 multiclass_nms3", "multiclass_nms3",
            "BBoxes Scores RoisNum", "Out Index:int32 NmsRoisNum:int32");
  table.add("prior_box", "", "Input Image", "Boxes Variances");
  table.add("roi_align", "", "X ROIs RoisNum");
  table.add("yolo_box", "", "X ImgSize", "Boxes Scores");
}

}  // namespace

void addLayerRules(Rules& table) {
  const Rules::Renames layout = {{"data_layout", "data_format"}};
  table.add("addmm", "", "Input X Y", "Out", {{"Alpha", "alpha"}, {"Beta", "beta"}});
  table.add("bmm dot", "", "X Y");
  table.add("einsum", "", "Operands*");
  table.add("matmul", {"matmul, scale", scaledProduct});
  table.add("matmul_v2", "matmul", "X Y", "Out",
            {{"trans_x", "transpose_x"}, {"trans_y", "transpose_y"}});
  table.add("mul", {"flatten, matmul", flatProduct});

  table.add("conv2d conv3d depthwise_conv2d", "", "Input Filter", "Output");
  table.add("conv2d_transpose conv3d_transpose depthwise_conv2d_transpose", "",
            "Input Filter @output_size", "Output");
  table.add("deformable_conv deformable_conv_v1", "deformable_conv", "Input Offset Filter Mask",
            "Output");
  table.add("max_pool2d_with_index max_pool3d_with_index pool2d pool3d", "", "X @ksize");
  table.add("unfold", "", "X", "Y");

  table.add("affine_channel", "", "X Scale Bias");
  table.add("batch_norm sync_batch_norm", "batch_norm", "X Mean Variance Scale Bias", "Y", layout);
  table.add("dropout", "", "X - #dropout_prob=0.5", "Out", {{"dropout_implementation", "mode"}});
  table.add("group_norm instance_norm layer_norm", "", "X Scale Bias", "Y", layout);
  table.add("norm", "", "X");
  table.add("rnn", "", "Input PreState* WeightList* SequenceLength", "Out - State*");

  for (const std::string method : {"bicubic", "bilinear", "linear", "nearest", "trilinear"}) {
    table.add(method + "_interp", firstResizing(method + "_interp"));
    table.add(method + "_interp_v2", method + "_interp", "X OutSize SizeTensor* Scale");
  }
  table.add("affine_grid", "", "Theta OutputShape|@output_shape", "Output");
  table.add("grid_sampler", "grid_sample", "X Grid", "Output");
  table.add("pad", "", "X #pad_value=0");
  table.add("pad2d", {"pad3d", padPlane});
  table.add("pad3d", "", "X Paddings|@paddings", "Out", {{"value", "pad_value"}});
  addDetection(table);
}

}  // namespace graft::paddle::legacy
