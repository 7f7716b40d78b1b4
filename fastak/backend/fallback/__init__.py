"""Recovery from device faults: cuDNN, then generic kernels, then the CPU."""
