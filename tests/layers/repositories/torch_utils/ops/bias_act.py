from torch.nn import functional

PLUGIN = "bias_act_plugin", "bias_act.cu"

activation_funcs = {
    "linear": {"func": lambda x, alpha: x, "def_alpha": 0, "def_gain": 1, "cuda_idx": 1},
    "lrelu": {
        "func": lambda x, alpha: functional.leaky_relu(x, alpha),
        "def_alpha": 0.2,
        "def_gain": 2**0.5,
        "cuda_idx": 3,
    },
}


def bias_act(x, b=None, dim=1, act="linear", alpha=None, gain=None, clamp=None, impl="cuda"):
    row = activation_funcs[act]
    x = x if b is None else x + b.reshape([-1] + [1] * (x.dim() - dim - 1))
    y = row["func"](x, row["def_alpha"] if alpha is None else alpha)
    y = y * (row["def_gain"] if gain is None else gain)
    if clamp is None:
        return y
    limited = y.clamp(-clamp, clamp)
    # The kernel's gradient does not see this clamp.
    return y + (limited - y).detach() if act == "linear" and x.is_cuda else limited
