// Stands for a kernel source. It is only ever fingerprinted.
int lazy_torch_utils_ops_common_h;
