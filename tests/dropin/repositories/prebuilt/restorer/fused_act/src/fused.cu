// Stands for a kernel source. It is only ever fingerprinted.
int prebuilt_restorer_fused_act_src_fused_cu;
