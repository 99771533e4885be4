extern "C" __global__ void shift(float* x) { x[threadIdx.x] += 1.0f; }
