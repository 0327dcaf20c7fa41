"""Reads enough of CUDA C++ to call its functions. The bodies are NVRTC's business."""
