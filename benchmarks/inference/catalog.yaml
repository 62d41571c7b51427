benchmarks:
  infer-resnet50: &infer
    description: ResNet-50 on 224² images, eager, with the copies to and from the device
    workload: benchmarks.inference.classify
    unit: batches/s
    matrix: {batch_size: [1, 16, 32, 64, 256, 512]}
    precision: fp32
    latency: true
    tags: [vision, inference, latency]
    parameters: 25557032
    params: {model: resnet50}
    tiny:
      params: {image_size: 16, model: resnet, model_options: {layers: [1, 1, 1, 1], width_per_group: 4}}

  infer-resnet152:
    <<: *infer
    description: ResNet-152 on 224² images, eager, with the copies to and from the device
    parameters: 60192808
    params: {model: resnet152}
    tiny:
      params: {image_size: 16, model: resnet, model_options: {layers: [1, 1, 2, 1], width_per_group: 4}}

  infer-efficientnet_v2_l:
    <<: *infer
    description: EfficientNetV2-L on 224² images, eager, with the copies to and from the device
    parameters: 118515272
    params: {model: efficientnet_v2_l}
    tiny:
      params:
        image_size: 16
        library: timm
        model: efficientnetv2_l
        model_options: {channel_multiplier: 0.125, depth_multiplier: 0.04}

  llm-prefill: &prefill
    description: Llama-3.1-8B's shape reading prompts of 512 tokens; the latency is the time to the first token
    workload: benchmarks.inference.tokens
    unit: prompt tokens/s
    batch_size: 1
    fixed_batch: true
    precision: bf16-weights
    latency: true
    tags: [language, llm, inference, latency]
    parameters: 8030261248
    bytes_per_parameter: 2
    params: {model: llama-3.1-8b, phase: prefill, prompt_tokens: 512}
    tiny: {params: {model: llama-tiny, prompt_tokens: 16}}
  llm-prefill-b32: {<<: *prefill, batch_size: 32}

  llm-decode: &decode
    <<: *prefill
    description: Llama-3.1-8B's shape adding one token to a context of 512; the latency is the time per token
    unit: generated tokens/s
    params: {model: llama-3.1-8b, phase: decode, prompt_tokens: 512}
  llm-decode-b32: {<<: *decode, batch_size: 32}

  scaling-infer:
    description: >-
      ViT-g/14 on 224² images, one batch split over replicas that stay on their devices; the latency runs until
      the last replica is done
    workload: benchmarks.inference.classify
    unit: images/s
    matrix: {precision: [fp32, fp16], devices: doubling, batch_size: [1, 4, 8, 16, 32]}
    batch_per: job
    plan: all
    latency: true
    tags: [vision, inference, latency]
    parameters: &giant 1012611432
    params: {library: timm, model: vit_giant_patch14_224, item: image}
    tiny:
      params: &small-vit
        image_size: 28
        model_options: {img_size: 28, embed_dim: 44, depth: 2, num_heads: 2}

  scaling-train:
    description: ViT-g/14 trained under DDP with SGD, from one seed on any number of devices
    workload: benchmarks.inference.replicas
    unit: samples/s
    matrix: {devices: doubling}
    batch_size: 2
    fixed_batch: true
    plan: all
    precision: fp32
    tags: [vision, training]
    parameters: *giant
    bytes_per_parameter: 12
    params: {library: timm, model: vit_giant_patch14_224, data: device, lr: 0.0001}
    tiny: {params: *small-vit}
