"""Which environment variables a result records. It is sent to other people, so only known ones get values."""

import hashlib
import re
from collections.abc import Mapping

from appliance.masking import MASK, is_secret_name, masked_data

# The libraries whose variables are at least named.
LIBRARIES = (
    "NCCL RCCL HSA MIOPEN ROCBLAS HIPBLASLT CUBLAS CUBLASLT CUDNN XLA TORCHINDUCTOR "
    "TORCH_NCCL TORCH_BLAS TORCH_CUDNN TORCH_ROCM PYTORCH_MIOPEN PYTORCH_TUNABLEOP"
)
# By their start, the variables that are known to affect speed. `*` stands for any ending.
AFFECT_SPEED = {
    "NCCL_": (
        "ALGO PROTO BUFFSIZE LL_BUFFSIZE LL128_* NTHREADS THREAD_THRESHOLDS CHUNK_SIZE CGA_CLUSTER_SIZE "
        "MIN_CTAS MAX_CTAS CTA_POLICY MIN_NCHANNELS MAX_NCHANNELS MIN_NRINGS MAX_NRINGS "
        "MIN_P2P_NCHANNELS MAX_P2P_NCHANNELS NCHANNELS_PER_NET_PEER CROSS_NIC COLLNET_ENABLE "
        "COLLNET_NODE_THRESHOLD CUMEM_ENABLE CUMEM_HOST_ENABLE DMABUF_ENABLE GDRCOPY_ENABLE "
        "GDR_FLUSH_DISABLE "
        "GRAPH_MIXING_SUPPORT GRAPH_REGISTER LOCAL_REGISTER LAUNCH_MODE IGNORE_CPU_AFFINITY RUNTIME_CONNECT "
        "CHECK_POINTERS MNNVL_ENABLE NVB_DISABLE NVLS_ENABLE NVLS_CHUNKSIZE NVLS_NCHANNELS PAT_ENABLE "
        "PXN_DISABLE PXN_C2C SHM_DISABLE WIN_ENABLE TUNER_PLUGIN NSOCKS_PERTHREAD NETDEVS_POLICY NET"
    ),
    "NCCL_IB_": (
        "DISABLE HCA GID_INDEX ADDR_FAMILY ROCE_VERSION_NUM SL TC FIFO_TC TIMEOUT RETRY_CNT USE_INLINE "
        "ADAPTIVE_ROUTING AR_THRESHOLD ECE_ENABLE DATA_DIRECT MERGE_NICS MERGE_VFS PCI_RELAXED_ORDERING "
        "QPS_PER_CONNECTION SPLIT_DATA_ON_QPS"
    ),
    "NCCL_NET_": "PLUGIN GDR_LEVEL GDR_READ GDR_C2C FORCE_FLUSH MERGE_LEVEL SHARED_BUFFERS SHARED_COMMS",
    "NCCL_P2P_": (
        "DISABLE DIRECT_DISABLE LEVEL PXN_LEVEL LL_THRESHOLD READ_ENABLE USE_CUDA_MEMCPY "
        "NET_CHUNKSIZE NVL_CHUNKSIZE PCI_CHUNKSIZE"
    ),
    "NCCL_SOCKET_": "IFNAME FAMILY NTHREADS RCVBUF SNDBUF",
    "RCCL_": "MSCCL_ENABLE MSCCLPP_ENABLE MSCCLPP_THRESHOLD LL128_FORCE_ENABLE",
    "HSA_": (
        "NO_SCRATCH_RECLAIM ENABLE_SDMA ENABLE_INTERRUPT FORCE_FINE_GRAIN_PCIE OVERRIDE_GFX_VERSION XNACK "
        "CU_MASK"
    ),
    "MIOPEN_": "FIND_MODE FIND_ENFORCE DISABLE_CACHE DEBUG_CONV_* DEBUG_CONVOLUTION_*",
    "ROCBLAS_": "USE_HIPBLASLT USE_HIPBLASLT_BATCHED DEFAULT_ATOMICS_MODE DEVICE_MEMORY_SIZE",
    "HIPBLASLT_": "WORKSPACE_SIZE ALLOW_TF32",
    "XLA_": "FLAGS PYTHON_CLIENT_PREALLOCATE PYTHON_CLIENT_MEM_FRACTION PYTHON_CLIENT_ALLOCATOR",
    "TORCHINDUCTOR_": "*",
    "TORCH_NCCL_": (
        "AVOID_RECORD_STREAMS BLOCKING_WAIT HIGH_PRIORITY NAN_CHECK ENABLE_TIMING USE_COMM_NONBLOCKING "
        "USE_TENSOR_REGISTER_ALLOCATOR_HOOK"
    ),
    "TORCH_CUDNN_": (
        "V8_API_DISABLED V8_API_LRU_CACHE_LIMIT USE_HEURISTIC_MODE_B SDPA_DEPRIORITIZED SDPA_AVOID_RECOMPILE"
    ),
    "TORCH_ROCM_": "AOTRITON_ENABLE_EXPERIMENTAL FA_PREFER_CK",
    "TORCH_": (
        "BLAS_PREFER_CUBLASLT BLAS_PREFER_HIPBLASLT CUBLASLT_UNIFIED_WORKSPACE LINALG_PREFER_CUSOLVER "
        "LINALG_PREFER_HIPSOLVER DISABLE_NATIVE_JIT"
    ),
    "PYTORCH_TUNABLEOP_": "ENABLED TUNING HIPBLASLT_ENABLED ROCBLAS_ENABLED ROTATING_BUFFER_SIZE MAX_*",
    "PYTORCH_": (
        "ALLOC_CONF CUDA_ALLOC_CONF HIP_ALLOC_CONF NO_CUDA_MEMORY_CACHING NO_HIP_MEMORY_CACHING "
        "MIOPEN_SUGGEST_NHWC MIOPEN_SUGGEST_NHWC_BATCHNORM"
    ),
    "": (
        "CUBLAS_WORKSPACE_CONFIG CUBLASLT_WORKSPACE_SIZE CUDNN_CONV_WSCAP_DBG CUDA_LAUNCH_BLOCKING "
        "CUDA_DEVICE_MAX_CONNECTIONS HIP_LAUNCH_BLOCKING HIP_FORCE_DEV_KERNARG GPU_MAX_HW_QUEUES "
        "DISABLE_ADDMM_CUDA_LT DISABLE_ADDMM_HIP_LT ROCM_ALLOW_GROUP_GEMM_CK ROCM_ALLOW_GROUP_GEMM_CK_TILE"
    ),
}
KNOWN = re.compile(
    "|".join(start + end.replace("*", r"\w+") for start, ends in AFFECT_SPEED.items() for end in ends.split())
)
OF_A_LIBRARY = re.compile(rf"({'|'.join(LIBRARIES.split())})_\w+")
# Folders, logging and versions change no figure.
IRRELEVANT = re.compile(r"_(DIR|PATH|HOME|ROOT)$|(?<!_GFX)_VERSION$|^NCCL_(DEBUG|RAS)")


def library_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that a result names, with their values still unmasked."""
    return {
        name: value
        for name, value in sorted(environment.items())
        if (KNOWN.fullmatch(name) or OF_A_LIBRARY.fullmatch(name)) and not IRRELEVANT.search(name)
    }


def masked_settings(settings: dict[str, str]) -> dict[str, str]:
    """A row's `library_settings`, with `***` for each variable that is not known to affect speed."""
    masked: dict[str, str] = masked_data(settings)
    return masked | {name: MASK for name in settings if _is_unknown(name)}


def masked_setup(setup: dict[str, str]) -> dict[str, str]:
    """A digest's `setup`. An unknown variable may change the bits, so a hash of its value stays."""
    masked = {}
    for name, value in masked_data(setup).items():
        needs_hash = _is_unknown(name) and not is_secret_name(name) and not value.startswith(MASK)
        masked[name] = MASK + hashlib.sha256(value.encode()).hexdigest()[:4] if needs_hash else value
    return masked


def _is_unknown(name: str) -> bool:
    return bool(OF_A_LIBRARY.fullmatch(name)) and not KNOWN.fullmatch(name)
