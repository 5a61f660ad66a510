Global:
  model_name: colours
Hpi:
  backend_configs:
    paddle_infer:
      trt_dynamic_shapes: &shapes
        x:
        - [1, 3, 8, 8]
        - [1, 3, 16, 32]
        - [4, 3, 64, 64]
    tensorrt:
      dynamic_shapes: *shapes
PreProcess:
  transform_ops:
  - ResizeImage:
      size: [32, 16]
  - NormalizeImage:
      mean: [0.5, 0.5, 0.5]
      std: [0.25, 0.25, 0.25]
      scale: 1./255.
  - ToCHWImage: null
PostProcess:
  Topk:
    topk: 1
    label_list: [red, green, blue]
