# What each card can do, by PCI id. Every figure is [value, source]; one with no source is left out.
#
# peak:      the datasheet's, by the row that measures it: dense TFLOP/s, and GB/s for memory. fp32 and fp64 are the
#            matrix rate where there is one.
# achieved:  the lowest rate that a source measured on a healthy card, or the vendor's own target. all-reduce is bus
#            bandwidth over eight GPUs.
# clock_mhz: the clock at which the card reaches its 16-bit peak.
# tolerated: slowdown reasons that are normal for the card.
sources:
  ml-engineering: stas00/ml-engineering, compute/accelerator/README.md
  lightning: Lightning-AI/pytorch-lightning, src/lightning/fabric/utilities/throughput.py
  lockwood: glennklockwood.com/garden/processors/h100
  rocm: ROCm/ROCm, docs/conceptual/gpu-arch/mi250.md and mi300.md; halved for one die of an MI250
  amd-acceptance: ROCm/system-acceptance-docs, docs/gpus/
  rvs: ROCm/ROCmValidationSuite, rvs/conf/<card>/gst_single.conf
  dcgm: NVIDIA/DCGM, nvvs/diag-skus.yaml.in and nvvs/src/Allowlist.cpp
  gpu-fryer: huggingface/gpu-fryer, README.md
  superbench: microsoft/superbench-results, v0.4.0 and v0.2.1
  azure: Azure/AI-benchmarking-guide, Azure_Results/
  nvidia-smi: the top clock in nvidia-smi's output from a real card, in NVIDIA/k8s-test-infra
  derived: a sourced peak divided by the card's units and their work per clock

cards:
  10de:1db1: &v100-sxm
    name: Tesla V100 SXM2
    peak: {fp64: [7.8, lightning], fp32: [15.7, lightning], fp16: [125, lightning]}
    achieved: {fp32: [14, gpu-fryer], memory-bandwidth: [731, superbench]}
  10de:1db5: *v100-sxm
  10de:1db4: &v100-pcie
    name: Tesla V100 PCIe
    peak: {fp64: [7.0, lightning], fp32: [14, lightning], fp16: [112, lightning]}
    achieved: {memory-bandwidth: [731, superbench]}
  10de:1db6: *v100-pcie
  10de:1eb8:
    name: Tesla T4
    peak: {fp32: [8.1, lightning], fp16: [65, lightning]}
    achieved: {memory-bandwidth: [183, dcgm]}
    clock_mhz: [1590, nvidia-smi]
    tolerated: [[hw_slowdown, sw_thermal, hw_thermal, power_brake], dcgm]
  10de:1e30:
    name: Quadro RTX 8000 or 6000, active
    datacentre: false
    achieved: {memory-bandwidth: [415, dcgm]}
    tolerated: [[hw_slowdown, sw_thermal, hw_thermal], dcgm]
  10de:1e78:
    name: Quadro RTX 8000 or 6000, passive
    achieved: {memory-bandwidth: [415, dcgm]}
    tolerated: [[hw_slowdown, sw_thermal, hw_thermal, power_brake], dcgm]
  10de:20b0:
    name: A100 SXM4 40GB
    peak: &a100 {fp32: [19.5, lightning], tf32: [156, lightning], fp16: [312, lightning], bf16: [312, lightning]}
    achieved:
      fp32: [18.35, superbench]
      tf32: [128.2, superbench]
      fp16: [280, superbench]
      bf16: [266, superbench]
      memory-bandwidth: [1156, superbench]
      all-reduce: [235, superbench]
    clock_mhz: [1410, nvidia-smi]
  10de:20b2:
    name: A100 SXM4 80GB
    peak: {<<: *a100, memory-bandwidth: [2000, ml-engineering]}
    achieved: {bf16: [256.5, azure], memory-bandwidth: [1700, azure], all-reduce: [232, azure]}
    clock_mhz: [1410, derived]
  10de:20f1:
    name: A100 PCIe 40GB
    peak: *a100
    achieved: {bf16: [224, gpu-fryer]}
    clock_mhz: [1410, derived]
  10de:20b5:
    name: A100 PCIe 80GB
    peak: {<<: *a100, memory-bandwidth: [1940, ml-engineering]}
    achieved: {bf16: [252.9, ml-engineering]}
    clock_mhz: [1410, derived]
  10de:2236:
    name: A10
    peak: {fp32: [31.2, lightning], tf32: [62.5, lightning], fp16: [125, lightning], bf16: [125, lightning]}
  10de:27b8:
    name: L4
    peak: {fp32: [30.3, lightning], tf32: [60, lightning], fp16: [121, lightning], bf16: [121, lightning]}
    achieved: {memory-bandwidth: [198, dcgm]}
  10de:26b9:
    name: L40S
    peak:
      fp32: [91.6, ml-engineering]
      tf32: [183, ml-engineering]
      fp16: [362, ml-engineering]
      bf16: [362, ml-engineering]
      fp8: [733, ml-engineering]
      memory-bandwidth: [860, ml-engineering]
    achieved: {memory-bandwidth: [525, dcgm]}
    clock_mhz: [2520, nvidia-smi]
  10de:2684:
    name: GeForce RTX 4090
    datacentre: false
    peak: {fp32: [82.6, lightning], tf32: [82.6, lightning]}
    clock_mhz: [2520, derived]
  10de:2330:
    name: H100 SXM
    peak:
      <<: &hopper
        fp32: [67, lightning]
        tf32: [494.5, lightning]
        fp16: [989, lightning]
        bf16: [989, lightning]
        fp8: [1979, ml-engineering]
      fp64: [67, lockwood]
      memory-bandwidth: [3350, ml-engineering]
    achieved:
      bf16: [730, gpu-fryer]
      fp8: [1402.6, ml-engineering]
      memory-bandwidth: [2970, azure]
      all-reduce: [479, azure]
    clock_mhz: [1830, derived]
  10de:2331:
    name: H100 PCIe
    peak:
      fp32: [51.2, lightning]
      tf32: [378, lightning]
      fp16: [756, lightning]
      bf16: [756, lightning]
      fp8: [1513, ml-engineering]
      memory-bandwidth: [2000, ml-engineering]
  10de:2321:
    name: H100 NVL
    peak: {fp32: [60, lightning], tf32: [417.5, lightning], fp16: [835.5, lightning], bf16: [835.5, lightning]}
    achieved: {memory-bandwidth: [2043, dcgm]}
  10de:2335:
    name: H200
    peak: {<<: *hopper, memory-bandwidth: [4800, ml-engineering]}
    achieved:
      bf16: [794.5, ml-engineering]
      fp8: [1453.4, ml-engineering]
      memory-bandwidth: [4150, azure]
      all-reduce: [480, azure]
    clock_mhz: [1830, derived]
  10de:233b:
    name: H200 NVL
    peak: {fp32: [60, lightning], tf32: [420, lightning], fp16: [840, lightning], bf16: [840, lightning]}
  10de:2901:
    name: B200
    peak:
      fp32: [80, ml-engineering]
      tf32: [1125, ml-engineering]
      fp16: [2250, ml-engineering]
      bf16: [2250, ml-engineering]
      fp8: [4500, ml-engineering]
      memory-bandwidth: [8000, ml-engineering]
    achieved: {bf16: [1745, ml-engineering], fp8: [3432.5, ml-engineering], memory-bandwidth: [4070, dcgm]}
  "1002:740f":
    name: Instinct MI210
    peak: {memory-bandwidth: [1600, amd-acceptance]}
    achieved: {fp16: [150, rvs], memory-bandwidth: [1115, amd-acceptance]}
  "1002:740c":
    name: Instinct MI250, one die
    peak:
      fp64: [45.3, rocm]
      fp32: [45.3, rocm]
      fp16: [181, rocm]
      bf16: [181, rocm]
      memory-bandwidth: [1600, rocm]
    achieved: {memory-bandwidth: [1100, amd-acceptance]}
  "1002:7408":
    name: Instinct MI250X, one die
    peak: {fp16: [191.5, ml-engineering], bf16: [191.5, ml-engineering], memory-bandwidth: [1640, ml-engineering]}
  "1002:74a1":
    name: Instinct MI300X
    peak:
      fp64: [163.4, rocm]
      fp32: [163.4, rocm]
      tf32: [653.7, rocm]
      fp16: [1307.4, rocm]
      bf16: [1307.4, rocm]
      fp8: [2614.9, rocm]
      memory-bandwidth: [5300, ml-engineering]
    achieved:
      bf16: [581, rvs]
      fp8: [1215, rvs]
      memory-bandwidth: [3885, amd-acceptance]
      all-reduce: [304, amd-acceptance]
    clock_mhz: [2100, derived]
  "1002:74a5":
    name: Instinct MI325X
    peak:
      fp32: [163.4, ml-engineering]
      tf32: [653.7, ml-engineering]
      fp16: [1300, ml-engineering]
      bf16: [1300, ml-engineering]
      fp8: [2610, ml-engineering]
      memory-bandwidth: [6000, ml-engineering]
    achieved: {bf16: [669, rvs], fp8: [1438, rvs], all-reduce: [304, amd-acceptance]}
  "1002:75a3":
    name: Instinct MI355X
    peak:
      fp32: [157.3, ml-engineering]
      fp16: [2500, ml-engineering]
      bf16: [2500, ml-engineering]
      fp8: [5000, ml-engineering]
      memory-bandwidth: [8000, ml-engineering]
    achieved: {bf16: [956, rvs], fp8: [2061, rvs], all-reduce: [304, amd-acceptance]}
