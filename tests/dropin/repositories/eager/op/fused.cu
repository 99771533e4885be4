// Stands for a kernel source. It is only ever fingerprinted.
int eager_op_fused_cu;
