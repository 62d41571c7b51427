# Each benchmark with its weight in the Score. `all`, which is every benchmark, needs no entry.
suites:
  standard:
    fp32: 0
    tf32: 0
    fp16: 0
    bf16: 0
    resnet50: 1
    resnet50-noio: 0
    bert-fp32: 0
    bert-tf32: 0
    bert-fp16: 0
    bert-tf32-fp16: 3
