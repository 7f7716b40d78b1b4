"""The frameworks' real messages for device faults, to raise on a machine that has none."""

import fastak as ak
from tests.helpers import BACKEND

# Each message, with the class that TensorFlow raises it in. JAX has one class for all.
CUDNN = {
    "FAILED_PRECONDITION: DNN library initialization failed.": "FailedPreconditionError",
    "No DNN in stream executor.": "UnimplementedError",
    "No DNN support for stream": "InternalError",
    "No DNN for stream": "InternalError",
    "RET_CHECK failure (gpu_compiler.cc:2843) dnn_support != nullptr": "InternalError",
    "Dnn is not supported": "InvalidArgumentError",
    "DNN library is not found.": "UnimplementedError",
    "Fail to find the dnn implementation.": "UnknownError",
    "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR": "InternalError",
    "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0.": "InternalError",
    "Failed to get convolution algorithm.": "UnknownError",
    "No algorithm worked!": "NotFoundError",
    "INTERNAL: All algorithms tried for (f32[1]) custom-call failed.": "InternalError",
    "Autotuning failed for HLO: %cudnn-conv": "InternalError",
    "UNKNOWN: Failed to determine best cudnn convolution algorithm": "UnknownError",
    "Failed to call DoRnnForward with model config": "InternalError",
    "Failed to call DoRnnBackward with model config": "InternalError",
    "No OpKernel was registered to support Op 'CudnnRNNV3'": "InvalidArgumentError",
    "cuDNN version incompatibility: PyTorch was compiled against (9, 1, 0)": "UnknownError",
    "Unable to find a valid cuDNN algorithm to run convolution": "UnknownError",
    "GET was unable to find an engine to execute this computation": "UnknownError",
}
MEMORY = {
    "OOM when allocating tensor with shape[64,512]": "ResourceExhaustedError",
    "failed to allocate memory": "ResourceExhaustedError",
    "Dst tensor is not initialized.": "InternalError",
    "RESOURCE_EXHAUSTED: Out of memory in cudnn": "ResourceExhaustedError",
    "Failed to allocate request for 1.50GiB on device ordinal 0": "ResourceExhaustedError",
    "SameWorkerRecvDone unable to allocate output tensor": "ResourceExhaustedError",
    "CUDNN failed to allocate the scratch space for the runner": "UnknownError",
    "Blas xGEMM launch failed: CUBLAS_STATUS_ALLOC_FAILED": "InternalError",
}
# No work on the GPU gets past these. Each is followed by what the warning has to blame.
INSTALLATION = {
    "libdevice not found at ./libdevice.10.bc": "ptxas or libdevice, is missing",
    "JIT compilation failed.": "ptxas or libdevice, is missing",
    "No PTX compilation provider is available.": "ptxas or libdevice, is missing",
    "Failed to launch ptxas": "ptxas or libdevice, is missing",
    "No Blas support for stream": "cuBLAS does not work",
    "Failed to initialize BLAS support": "cuBLAS does not work",
    "Failed to get configs for: 2 out of 9 instructions": "autotuner found no kernel",
    "no kernel image is available for execution on the device": "has no kernels for this GPU",
    "No DNN for stream": "cuDNN does not work",
    "RET_CHECK failure (gpu_compiler.cc:2843) dnn_support != nullptr": "cuDNN does not work",
}
XLA = {"Detected unsupported operations when trying to compile graph": "InvalidArgumentError"}
NO_ALGORITHM = "Failed to get convolution algorithm."


def fault(message):
    if BACKEND == "torch":
        return RuntimeError(message)
    if BACKEND == "jax":
        import jax

        return jax.errors.JaxRuntimeError(message)
    import tensorflow as tf

    return getattr(tf.errors, (CUDNN | MEMORY | XLA).get(message, "InternalError"))(
        None, None, message
    )


def fallbacks(record):
    return [str(w.message) for w in record if w.category is ak.FallbackWarning]
