// All of the library. docs/cpp.md says how to link it; graft/op.h is a kit of its own.
#pragma once

#include "graft/bench.h"
#include "graft/compile.h"
#include "graft/convert.h"
#include "graft/detector.h"
#include "graft/doctor.h"
#include "graft/eval.h"
#include "graft/inspect.h"
#include "graft/new_op.h"
#include "graft/ocr.h"
#include "graft/op_library.h"
#include "graft/triton.h"
#include "graft/verify.h"
