// onnx_graft._native: the C++ API without the GIL. The package around it has the types and the
// docs.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "report/json.h"
#include "support/cleanup.h"
#include "support/progress.h"

namespace graft::python {
namespace {

namespace nb = nanobind;
using Path = std::filesystem::path;
using Picture = nb::ndarray<const uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

// The keyword arguments of a call.
class Keywords {
 public:
  explicit Keywords(nb::dict values) : values_(std::move(values)) {}

  // None leaves the default. Returns whether there was a value.
  template <class T>
  bool take(const char* key, T& into) const {
    const nb::object value = values_[key];
    if (value.is_none()) return false;
    if (nb::try_cast(value, into)) return true;
    throw nb::type_error((std::string(key) + " cannot be " + nb::repr(value).c_str()).c_str());
  }

  bool flag(const char* key) const {
    bool value = false;
    take(key, value);
    return value;
  }

 private:
  nb::dict values_;
};

template <class Work>
auto withoutGil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

// Ctrl-C stops it at the next sample.
AccuracyOptions accuracyOptions(const Keywords& given) {
  AccuracyOptions options;
  given.take("data", options.data);
  given.take("max_drop", options.maxDrop);
  given.take("det", options.textDetector);
  given.take("dict", options.dictionary);
  options.progress = [bar = std::make_shared<ProgressBar>()](size_t done, size_t total) {
    const nb::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    done < total ? bar->show(done, total) : bar->erase();
  };
  return options;
}

ConvertOptions convertOptions(const Keywords& given) {
  ConvertOptions options;
  given.take("dynamic_batch", options.dynamicBatch);
  given.take("batch", options.batch);
  given.take("names", options.names);
  if (std::string form; given.take("nms", form)) {
    NmsOptions& nms = options.nms.emplace(NmsOptions{.form = nmsFormNamed(form)});
    given.take("conf", nms.confidence);
    given.take("iou", nms.iou);
    given.take("max_det", nms.maxDetections);
    given.take("top_k", nms.topK);
    given.take("agnostic", nms.agnostic);
    given.take("multi_label", nms.multiLabel);
  }
  given.take("head", options.head);
  given.take("head_tensor", options.headTensor);
  given.take("keypoints", options.keypoints);
  given.take("anchors", options.anchors);
  given.take("preprocess", options.preprocess);
  given.take("mean", options.mean);
  given.take("std", options.deviation);
  if (std::array<int64_t, 2> size{}; given.take("imgsz", size)) {
    options.imageHeight = size[0];
    options.imageWidth = size[1];
  }
  if (given.flag("fp16")) {
    Fp16Options& half =
        options.fp16.emplace(Fp16Options{.inputsAndOutputs = given.flag("fp16_io")});
    given.take("keep_fp32", half.keep);
    given.take("tolerance", half.tolerance);
  }
  if (given.flag("int8")) given.take("keep_fp32", options.int8.emplace().keep);
  options.accuracy = accuracyOptions(given);
  given.take("embed_preprocess", options.embedPreprocess);
  given.take("lower", options.lower);
  given.take("fuse", options.fuse);
  given.take("opset", options.opset);
  given.take("batch_axes", options.batchAxes);
  given.take("samples", options.samples);
  given.take("verify", options.verify);
  given.take("ort", options.ort);
  return options;
}

CompileOptions compileOptions(const Keywords& given) {
  CompileOptions options;
  given.take("target", options.target);
  given.take("precision", options.precision);
  given.take("keep_fp32", options.keepFp32);
  given.take("tolerance", options.tolerance);
  options.accuracy = accuracyOptions(given);
  given.take("shapes", options.shapes);
  given.take("batch_axes", options.batchAxes);
  given.take("samples", options.samples);
  given.take("min_subgraph_size", options.minSubgraphSize);
  given.take("disable_ops", options.disabledOps);
  given.take("workspace", options.workspace);
  given.take("dry_run", options.dryRun);
  given.take("verify", options.verify);
  given.take("export_dir", options.exportFolder);
  given.take("report", options.reportFile);
  given.take("preprocess", options.preprocess);
  given.take("ort", options.ort);
  return options;
}

EvalOptions evalOptions(const Keywords& given) {
  EvalOptions options;
  given.take("split", options.split);
  given.take("images", options.images);
  given.take("preprocess", options.preprocess);
  given.take("names", options.names);
  given.take("classes", options.classes);
  given.take("pair_by", options.pairBy);
  given.take("conf", options.confidence);
  given.take("iou", options.iou);
  given.take("max_det", options.maxDetections);
  given.take("multi_label", options.multiLabel);
  given.take("report", options.reportFile);
  given.take("batch", options.batch);
  given.take("threads", options.threads);
  given.take("ort", options.ort);
  if (std::string name; given.take("provider", name)) options.provider = providerNamed(name);
  return options;
}

OcrModels ocrModels(const Keywords& given) {
  OcrModels models;
  given.take("det", models.detector);
  given.take("rec", models.recogniser);
  given.take("cls", models.classifier);
  given.take("dict", models.dictionary);
  return models;
}

// Without `progress` there is a bar, on a terminal. Either way Ctrl-C stops it at the next step.
std::string evaluateModels(const std::vector<Path>& models, const Path& data, const nb::dict& given,
                           const std::optional<nb::callable>& progress) {
  EvalOptions options = evalOptions(Keywords(given));
  ProgressBar bar;
  options.progress = [&](size_t done, size_t total) {
    const nb::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (progress) {
      (*progress)(done, total);
    } else {
      bar.show(done, total);
    }
  };
  const OcrModels text = ocrModels(Keywords(given));
  const bool ofText = !text.detector.empty() || !text.recogniser.empty();
  return withoutGil([&] {
    return report::toLine(report::toJson(ofText ? evaluateOcr(text, data, options)
                                                : evaluate(models, data, options)));
  });
}

void addCommands(nb::module_& module) {
  using report::toJson;
  using report::toLine;
  module.def("convert", [](const Path& model, const Path& output, const nb::dict& given) {
    const ConvertOptions options = convertOptions(Keywords(given));
    return withoutGil(
        [&] { return toLine(toJson(convert(model, output, options), output, options)); });
  });
  module.def("compile", [](const Path& model, const Path& output, const nb::dict& given) {
    const CompileOptions options = compileOptions(Keywords(given));
    return withoutGil(
        [&] { return toLine(toJson(compile(model, output, options), output, options)); });
  });
  module.def("eval", &evaluateModels, nb::arg("models"), nb::arg("data"), nb::arg("keywords"),
             nb::arg("progress").none());
  module.def("load_op_library", &loadOpLibrary);
  module.def("inspect", [](const Path& model, const nb::dict& given) {
    InspectOptions options;
    Keywords(given).take("ort", options.ort);
    return withoutGil([&] { return toLine(toJson(inspect(model, options), model)); });
  });
  module.def("verify", [](const Path& first, const Path& second, const nb::dict& values) {
    const Keywords given(values);
    VerifyOptions options;
    given.take("samples", options.samples);
    given.take("tolerance", options.tolerance);
    given.take("batch_axes", options.batchAxes);
    given.take("preprocess", options.preprocess);
    given.take("ort", options.ort);
    return withoutGil([&] { return toLine(toJson(verifyModels(first, second, options))); });
  });
}

// Names from a model, and messages that quote file names, need not be UTF-8.
nb::object toText(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

nb::list toRows(const std::vector<Detection>& detections) {
  nb::list rows;
  for (const Detection& one : detections) {
    nb::list points;
    for (const Keypoint& point : one.keypoints) {
      points.append(nb::make_tuple(point.x, point.y, point.score));
    }
    nb::object rotated = nb::none();
    if (const auto& box = one.rotated) {
      rotated = nb::make_tuple(box->x, box->y, box->width, box->height, box->angle);
    }
    nb::object mask = nb::none();
    if (const auto& found = one.mask) {
      mask = nb::make_tuple(nb::make_tuple(found->height, found->width), found->runs);
    }
    rows.append(nb::make_tuple(nb::make_tuple(one.box[0], one.box[1], one.box[2], one.box[3]),
                               one.score, one.classId, toText(one.name), points, rotated, mask,
                               nb::bytes(one.alpha.data(), one.alpha.size())));
  }
  return rows;
}

void openDetector(Detector* self, const Path& model, const nb::dict& values) {
  const Keywords given(values);
  DetectorOptions options;
  given.take("conf", options.confidence);
  given.take("tile", options.tile);
  given.take("raw_outputs", options.rawOutputs);
  given.take("preprocess", options.preprocess);
  given.take("batch", options.batch);
  given.take("threads", options.threads);
  given.take("ort", options.ort);
  if (std::string name; given.take("provider", name)) options.provider = providerNamed(name);
  new (self) Detector(withoutGil([&] { return Detector(model, options); }));
}

std::vector<ImageView> viewsOf(const std::vector<Picture>& pictures) {
  std::vector<ImageView> views;
  for (const Picture& picture : pictures) {
    const auto side = [&](size_t axis) {
      return static_cast<int>(std::min<size_t>(picture.shape(axis), INT32_MAX));
    };
    views.push_back({picture.data(), side(1), side(0), 3 * picture.shape(1)});
  }
  return views;
}

nb::list detectPictures(const Detector& detector, const std::vector<Picture>& pictures) {
  const std::vector<ImageView> views = viewsOf(pictures);
  nb::list results;
  for (const auto& found : withoutGil([&] { return detector.detect(views); })) {
    results.append(toRows(found));
  }
  return results;
}

// `each` is Python code, so Ctrl-C stops a long run there. Returns the warnings as JSON.
std::string detectFiles(const Detector& detector, const std::vector<Path>& files,
                        const std::optional<Path>& folder, const nb::callable& each,
                        const nb::dict& values) {
  const Keywords given(values);
  SaveOptions save;
  given.take("save_txt", save.labels);
  given.take("save_coco", save.coco);
  given.take("save_npz", save.arrays);
  const auto pass = [&](const FileResult& result) {
    const nb::gil_scoped_acquire acquire;
    each(result.file, toRows(result.detections), toText(result.error), result.frame);
  };
  const DrawOptions draw{.folder = folder.value_or("")};
  return report::toLine(
      withoutGil([&] { return detector.detectFiles(files, pass, draw, save); }).warnings);
}

nb::list toRows(const std::vector<TextLine>& lines) {
  nb::list rows;
  for (const TextLine& line : lines) {
    rows.append(nb::make_tuple(line.polygon, toText(line.text), line.score));
  }
  return rows;
}

void openOcr(Ocr* self, const nb::dict& values) {
  const Keywords given(values);
  const OcrModels models = ocrModels(given);
  OcrOptions options;
  given.take("conf", options.confidence);
  given.take("max_side", options.maxSide);
  given.take("threads", options.threads);
  given.take("ort", options.ort);
  if (std::string name; given.take("provider", name)) options.provider = providerNamed(name);
  new (self) Ocr(withoutGil([&] { return Ocr(models, options); }));
}

nb::list readPictures(const Ocr& ocr, const std::vector<Picture>& pictures) {
  nb::list results;
  for (const ImageView& view : viewsOf(pictures)) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    results.append(toRows(withoutGil([&] { return ocr.read(view); })));
  }
  return results;
}

std::string readFiles(const Ocr& ocr, const std::vector<Path>& files,
                      const std::optional<Path>& folder, const nb::callable& each) {
  const auto pass = [&](const OcrResult& result) {
    const nb::gil_scoped_acquire acquire;
    each(result.file, toRows(result.lines), toText(result.error), result.frame);
  };
  const DrawOptions draw{.folder = folder.value_or("")};
  return report::toLine(withoutGil([&] { return ocr.readFiles(files, pass, draw); }).warnings);
}

// Raises _native.Failure(JSON, whether a check failed).
void translate(const std::exception_ptr& thrown, void* type) {
  const auto raise = [&](const Error& error) {
    const nb::tuple arguments = nb::make_tuple(report::toLine(report::toJson(error)),
                                               error.kind() == Error::Kind::kCheckFailed);
    PyErr_SetObject(static_cast<PyObject*>(type), arguments.ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    raise(Error(error.what()));
  }
}

void fill(nb::module_& module) {
  PyObject* failure = PyErr_NewException("onnx_graft._native.Failure", nullptr, nullptr);
  module.attr("Failure") = nb::handle(failure);
  nb::register_exception_translator(translate, failure);
  addCommands(module);
  nb::class_<Cleanup>(module, "Cleanup").def(nb::init<const Path&>()).def("run", &Cleanup::run);
  nb::class_<Detector>(module, "Detector")
      .def("__init__", &openDetector)
      .def("task", [](const Detector& self) { return nameOf(self.task()); })
      .def("preprocessing", [](const Detector& self) { return toText(self.preprocessing()); })
      .def("warnings", [](const Detector& self) { return report::toLine(self.warnings()); })
      .def("detect", &detectPictures)
      .def("detect_files", &detectFiles, nb::arg("files"), nb::arg("draw").none(), nb::arg("each"),
           nb::arg("save"));
  nb::class_<Ocr>(module, "Ocr")
      .def("__init__", &openOcr)
      .def("warnings", [](const Ocr& self) { return report::toLine(self.warnings()); })
      .def("read", &readPictures)
      .def("read_files", &readFiles, nb::arg("files"), nb::arg("draw").none(), nb::arg("each"));
}

}  // namespace
}  // namespace graft::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  graft::python::fill(module);
}
