"""The derivatives that the judge compares, named as its messages name them."""

import torch

FIRST, SECOND = "d", "second order in "


def leaves(tensors, wanted):
    return {name: tensors[name].requires_grad_() for name in wanted}


def first_order(y, leaves, dy):
    """Without a graph, as in most training steps. Some kernels run only then."""
    gradients = torch.autograd.grad(y, list(leaves.values()), dy.detach(), retain_graph=True)
    return {FIRST + name: gradient for name, gradient in zip(leaves, gradients)}


def two_orders(y, leaves, dy, vs):
    """y, its gradients for `dy`, and the gradients for `vs` of those that `vs` names."""
    sources = dict(leaves, dy=dy.detach().requires_grad_())
    first = torch.autograd.grad(y, list(leaves.values()), sources["dy"], create_graph=True)
    results = {FIRST + name: gradient for name, gradient in zip(leaves, first)}
    outputs = [results[FIRST + name] for name in vs]
    second = torch.autograd.grad(
        outputs, list(sources.values()), list(vs.values()), allow_unused=True
    )
    for (name, source), gradient in zip(sources.items(), second):
        results[SECOND + name] = torch.zeros_like(source) if gradient is None else gradient
    return dict(results, y=y)


def owner(result, leaves):
    """The argument whose dtype a result has."""
    owners = {prefix + name: name for name in leaves for prefix in (FIRST, SECOND)}
    return owners.get(result, "x")
