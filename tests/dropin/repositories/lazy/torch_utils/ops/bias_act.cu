// Stands for a kernel source. It is only ever fingerprinted.
#include "common.h"
int lazy_torch_utils_ops_bias_act_cu;
