"""Thread-stage IR to CUDA C++, and from there through NVRTC to PTX and a cubin. Internal."""
