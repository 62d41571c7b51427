# The fewest steps that still go through warm-up and measuring. With --duration, the soaks are as brief.
timing: {warmup_min_s: 0, warmup_max_s: 0.00001, min_steps: 1, sample_s: 0.00001, timeout_s: 300}
