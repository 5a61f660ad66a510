// nvcc and hipcc both compile this. Name each type that op.cpp hands to forEach.
#include "graft/op/gpu.h"
#include "maths.h"

GRAFT_GPU_BODY(TemplateOpMaths<float>);
GRAFT_GPU_BODY(TemplateOpMaths<graft::Half>);
