benchmarks:
  serve-8b-c{batch_size}: &serve
    description: Llama-3.1-8B's shape serving requests of 1024 tokens in and 1024 out; the batch is those in flight
    workload: benchmarks.llm.serve
    unit: tokens/s
    matrix: {batch_size: [1, 8, 32, 128, 256]}
    precision: bf16-weights
    revision: 2
    tags: [llm, serving]
    parameters: 8030261248
    bytes_per_parameter: 2
    bytes_per_item: 268435456  # 128 KiB for each of 2048 tokens
    params: {model: llama-3.1-8b, prompt_tokens: 1024, output_tokens: 1024}
    # With one request in flight, a step is that whole request.
    timing: {warmup_max_s: 4, max_s: 10, min_steps: 2}
    tiny: &tiny_serve
      params: {model: dense-tiny, prompt_tokens: 16, output_tokens: 17, compile: false}
      timing: {max_s: 1}

  serve-8b-fp8-c{batch_size}:
    <<: *serve
    description: The same with E4M3 weights and activations in the blocks
    matrix: {batch_size: [1, 32, 128, 256]}
    precision: fp8
    bytes_per_parameter: 1.13  # the embedding and the output layer stay in bf16

  serve-8b-long-c{batch_size}:
    <<: *serve
    description: Llama-3.1-8B's shape serving requests of 8192 tokens in and 1024 out
    matrix: {batch_size: [16]}
    bytes_per_item: 1207959552
    params: {model: llama-3.1-8b, prompt_tokens: 8192, output_tokens: 1024}
    tiny: {<<: *tiny_serve, params: {model: dense-tiny, prompt_tokens: 128, output_tokens: 17, compile: false}}

  serve-1b-c{batch_size}:
    <<: *serve
    description: Llama-3.2-1B's shape serving requests of 1024 tokens in and 1024 out; in fp16 on a GPU without bf16
    matrix: {batch_size: [1, 32, 128]}
    without_bf16: fp16-weights
    revision: 1
    parameters: 1235814400
    bytes_per_item: 67108864
    params: {model: llama-3.2-1b, prompt_tokens: 1024, output_tokens: 1024}

  serve-moe-c{batch_size}:
    <<: *serve
    description: Qwen3-30B-A3B's shape serving requests of 1024 tokens in and 1024 out, with balanced experts
    matrix: {batch_size: [32]}
    parameters: 30532122624
    bytes_per_item: 201326592
    params: {model: qwen3-30b-a3b, prompt_tokens: 1024, output_tokens: 1024}
    tiny: {<<: *tiny_serve, params: {model: moe-tiny, prompt_tokens: 16, output_tokens: 17, compile: false}}

  serve-70b-c{batch_size}:
    <<: *serve
    description: Llama-3.1-70B's shape, tensor-parallel, serving requests of 1024 tokens in and 1024 out
    matrix: {batch_size: [1, 32]}
    plan: all
    strategy: tensor
    ranks_divide: 8
    parameters: 70553706496
    bytes_per_item: 671088640
    params: {model: llama-3.1-70b, prompt_tokens: 1024, output_tokens: 1024}

  pretrain-8b-slice: &pretrain
    description: 8 of Llama-3.1-8B's 32 layers, pretrained on 8192 tokens with AdamW
    workload: benchmarks.llm.pretrain
    unit: tokens/s
    batch_size: 1
    fixed_batch: true
    precision: bf16
    tags: [llm, training, pretraining]
    parameters: 2795573248
    bytes_per_parameter: 16
    gflop_per_item: 15.23
    params: {model: llama-3.1-8b, layers: 8, tokens: 8192}
    timing: {max_s: 15}
    tiny: &tiny_pretrain
      params: {model: dense-tiny, layers: 2, tokens: 32, loss_tokens: 16, learning_rate: 0.001, compile: false}
      timing: {max_s: 1}

  pretrain-8b-slice-fp8:
    <<: *pretrain
    description: The same with the blocks' products in fp8, through torchao
    workload: benchmarks.llm.pretrain_fp8
    precision: fp8

  pretrain-moe-slice:
    <<: *pretrain
    description: >-
      2 of Qwen3-30B-A3B's 48 layers with a vocabulary of 4096, pretrained on 1024 tokens with balanced experts and
      4 accumulations
    batch_size: 32
    revision: 2
    parameters: 1263020544
    gflop_per_item: 0.7833
    params: {model: qwen3-30b-a3b, layers: 2, vocabulary: 4096, tokens: 1024, accumulations: 4, loss_tokens: 8192}
    tiny:
      <<: *tiny_pretrain
      batch_size: 2
      params:
        {model: moe-tiny, vocabulary: 128, tokens: 32, accumulations: 2, loss_tokens: 16, learning_rate: 0.001, compile: false}

  pretrain-1b:
    <<: *pretrain
    description: Llama-3.2-1B's shape, pretrained on 4096 tokens with AdamW; weights and optimizer state are bf16
    precision: bf16-weights
    parameters: 1235814400
    bytes_per_parameter: 8
    gflop_per_item: 8.220
    params: {model: llama-3.2-1b, tokens: 4096, loss_tokens: 1024}

  pretrain-8b: &whole
    <<: *pretrain
    description: Llama-3.1-8B's shape, pretrained on 8192 tokens with AdamW under FSDP2
    plan: all
    strategy: fsdp
    parameters: 8030261248
    gflop_per_item: 51.47
    params: {model: llama-3.1-8b, tokens: 8192}

  pretrain-8b-multinode:
    <<: *whole
    plan: nodes
    tags: [llm, training, pretraining, multinode]

  attention:
    description: Causal attention, forward and backward, with 32 and 8 heads of 128 at 8192 tokens; 2048 and 32,768 as cases
    workload: benchmarks.llm.attention
    unit: TFLOP/s
    precision: bf16
    weight: 0
    tags: [llm, compute]
    timing: {max_s: 10}
    tiny: {params: {tokens: 64, other_tokens: [32], heads: 4, kv_heads: 2, head_width: 16}, timing: {max_s: 1}}
