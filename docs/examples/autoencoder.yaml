benchmarks:
  autoencoder:
    workload: autoencoder.py
    unit: rows/s
    batch_size: 4096
    precision: bf16
    params: {width: 2048}
    tiny: {batch_size: 8, params: {width: 32}}
  autoencoder-ddp: {like: autoencoder, plan: all}
