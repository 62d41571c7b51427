benchmarks:
  torchatari:
    description: >-
      PPO on the Breakout emulator, which runs on the host's CPUs: 128 games × 128 steps of four 84² frames, then
      4 epochs of 16 minibatches through a three-layer convolutional network, with Adam
    milabench: >-
      It runs the emulator through EnvPool, lets games last as long as the agent survives, and makes the host
      wait for the device once for each game at every step. Ours restarts every game after 128 steps.
    workload: benchmarks.reinforcement.ppo
    unit: env steps/s
    precision: fp32
    tags: [reinforcement, training, rl]
    parameters: 1686693
    bytes_per_parameter: 16
    gflop_per_item: 0.2431  # one pass to act, and four epochs of training
    tiny:
      params: {environments: 2, steps: 4, minibatches: 2, epochs: 2, width: 16}
