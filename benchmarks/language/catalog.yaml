benchmarks:
  bert-{precision}:
    description: BERT-base trained as a masked language model on 512 tokens, with Adam
    milabench: It never clears the gradients.
    workload: benchmarks.language.bert
    unit: sequences/s
    batch_size: 32
    matrix: {precision: [fp32, tf32, fp16, tf32-fp16]}
    tags: [language, training, bert]
    parameters: 109514298
    bytes_per_parameter: 16
    gflop_per_item: 363.73
    tiny:
      batch_size: 4
      params: {tokens: 32, vocabulary: 512, width: 64, layers: 2, heads: 2}
