benchmarks:
  dimenet:
    description: >-
      DimeNet of width 64, with 6 blocks, 8 bilinear, 7 spherical and 6 radial functions and a cutoff of 10 Å,
      trained with Adam and an L1 loss on molecules of QM9's sizes
    milabench: >-
      It downloads real molecules, and finds their edges and triplets on the GPU at every step with compiled
      extensions. Ours are generated, and their edges and triplets come with the batch.
    workload: benchmarks.graphs.dimenet
    unit: molecules/s
    batch_size: 16
    precision: fp32
    tags: [graphs, training]
    parameters: 534950
    bytes_per_parameter: 16
    gflop_per_item: 6.749
    tiny:
      batch_size: 2
      params: {width: 8, blocks: 2, bilinear: 2, spherical: 2, radial: 2}

  recursiongfn:
    description: >-
      A GFlowNet that samples molecules of 9 fragments from a graph transformer of 4 layers of 128, scores them
      with a frozen message-passing network, and is trained by trajectory balance with Adam
    milabench: >-
      It builds molecules of any size one at a time in loader processes, with RDKit and a downloaded reward
      network, so its figure mostly follows the host. Ours grows the whole batch on the device, always to the
      same size. The two figures cannot be compared.
    workload: benchmarks.graphs.gflownet
    unit: graph nodes/s
    batch_size: 128
    precision: fp32
    tags: [graphs, training, rl]
    parameters: 2655492  # of which the reward network has 616,513
    bytes_per_parameter: 13.21  # 16 for the policy, and 4 for the reward network
    gflop_per_item: 0.02775
    tiny:
      batch_size: 4
      params: {fragments: 4, width: 16, layers: 1, proxy_width: 8, proxy_rounds: 2}
