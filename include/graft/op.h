// The header-only kit for writing an ONNX Runtime custom op. docs/ops.md has a whole example.
//
// A kernel is a class that is built from `const Attributes&` and has `void operator()(Call&)
// const`. One kernel object serves concurrent runs, so it must not change after it is built.
// Whatever it throws becomes an ORT error.
//
// The kit calls only version 17 of ORT's C API, so a library built with it links no ORT and loads
// in 1.17 and everything later.
#pragma once

#include "graft/op/attributes.h"
#include "graft/op/call.h"
#include "graft/op/inference.h"
#include "graft/op/registry.h"
#include "graft/op/signature.h"
