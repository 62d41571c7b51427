benchmarks:
  resnet50: &resnet50
    description: ResNet-50 trained with SGD on JPEG files, decoded and cropped to 224² by loader processes
    workload: benchmarks.vision.classifier
    unit: images/s
    batch_size: 256
    precision: tf32-fp16
    tags: [vision, training, jpeg]
    parameters: 25557032
    bytes_per_parameter: 12
    gflop_per_item: 24.535
    params: {model: resnet50}
    tiny:
      batch_size: 4
      params: {image_size: 32, files: 16, file_size: 96, lr: 0.001}

  resnet50-noio:
    <<: *resnet50
    description: ResNet-50 trained with SGD on 224² images that stay on the device
    milabench: It uses 244 pixels.
    tags: [vision, training]
    params: {model: resnet50, data: device}
    tiny:
      batch_size: 4
      params: {image_size: 32, lr: 0.001}
