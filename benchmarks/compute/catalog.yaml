benchmarks:
  "{precision}":
    description: 8192³ matrix product of dense random data, checked against float64
    milabench: It multiplies by an identity matrix, which draws less power.
    workload: benchmarks.compute.matmul
    unit: TFLOP/s
    matrix: {precision: [fp32, tf32, fp16, bf16]}
    exact_precision: true
    tags: [compute, matmul]
    params: {size: 8192}
    tiny: {params: {size: 96}}
