// The header-only kit for ONNX Runtime custom ops. docs/writing-an-op.md has a whole example.
//
// A kernel is a class that is built from `const Attributes&` and has `void operator()(Call&)
// const`. One kernel object serves concurrent runs, so it must not change after it is built.
// Whatever it throws becomes an ORT error.
//
// A kernel with `static constexpr bool kRunsOnGpu = true` also serves the CUDA and ROCm providers,
// in a library that is built for them. Its tensors then lie on the GPU: see Call::forEach.
//
// A library built with the kit links no ORT, and loads in 1.17 and everything later. Its GPU
// kernels need 1.18, the first release whose allocator knows a kernel's stream.
#pragma once

#include "graft/op/attributes.h"
#include "graft/op/call.h"
#include "graft/op/inference.h"
#include "graft/op/registry.h"
#include "graft/op/signature.h"
