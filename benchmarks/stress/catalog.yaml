benchmarks:
  burn:
    description: >-
      8192³ matrix products for 60 s, each compared bit for bit on the device with a reference that was checked
      against float64
    workload: benchmarks.stress.burn
    unit: TFLOP/s
    precision: fp16
    soak: true
    weight: 0
    tags: [stress]
    params: {size: 8192}
    timing: {min_s: 60, max_s: 60, sample_s: 0.25}
    tiny: {params: {size: 96}, timing: {min_s: 1, max_s: 1, sample_s: 0.005}}
  memory-test:
    description: >-
      Solid, checkerboard, address and random patterns and their inverses over 90% of the free memory, each read
      back; the figure is bytes verified
    workload: benchmarks.stress.memory
    unit: GB/s
    weight: 0
    tags: [stress]
    params: {share: 0.9, block_bytes: 134217728}
    timing: {min_s: 20, max_s: 20}
    tiny: {params: {block_bytes: 65536, max_blocks: 4}, timing: {min_s: 0.4, max_s: 0.4}}
