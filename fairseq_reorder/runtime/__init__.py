"""Process setup, CPU and GPU detection, worker pools and JIT compilation."""
