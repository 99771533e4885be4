"""A public function's way in. Its arguments are checked once for each kind of call."""

from functools import partial
from marshal import dumps
from typing import Callable, Hashable, Optional, Tuple

from . import plans, registration, symbolic
from . import torch_internals as internals
from .plans import PLANS, Plan, Result, Run, Spec
from .primitive import Primitive
from .routing import Tensors, signature


class Checker:
    """Takes a call from unchecked arguments to a plan or another route.

    function   takes `(*tensors, *options)` and calls this checker; torch.fx puts it in its graphs
    parse      (*tensors, *options) -> a primitive and its spec. It checks the arguments, and may
               depend on no more of the tensors than `routing.signature` tells. No primitive means:
    reference  (spec, *tensors) -> result, by other operators or plain PyTorch
    """

    def __init__(
        self,
        function: Run,
        parse: Callable[..., Tuple[Optional[Primitive], Spec]],
        reference: Run,
    ) -> None:
        self._function = function
        self._parse = parse
        self._reference = reference

    def call(self, tensors: Tensors, options: Tuple[object, ...]) -> Result:
        facts, key = signature(tensors), None
        if facts is not None:
            try:
                # Unlike a tuple, marshal takes lists, and tells [2] from [2.0], which is no factor.
                key = self, dumps(options, 2), facts  # type: ignore[arg-type]
            except ValueError:
                key = None
        found = None if key is None else PLANS.get(key)
        if found is not None:
            plan, run, apply, numpy_types = found  # see `plans.remember_call`
            for position, kind in numpy_types:
                if type(options[position]) is not kind:
                    break
            else:
                return apply(*tensors, plan) if apply else run(*tensors)
        if not registration.IS_POSSIBLE and internals.is_compiling():
            return internals.uncompiled(self._check_and_call)(None, tensors, options)
        return self._check_and_call(key, tensors, options)

    def _check_and_call(
        self, key: Hashable, tensors: Tensors, options: Tuple[object, ...]
    ) -> Result:
        node = None if key else symbolic.node_for(self._function, *tensors, *options)
        if node is not None:
            return node
        primitive, spec = self._parse(*tensors, *options)
        if primitive is None:
            if key is not None:
                plans.remember_call(key, options, Plan(spec, partial(self._reference, spec), None))
            return self._reference(spec, *tensors)
        plan = None if key is None else primitive.plan_for(spec, tensors)
        if plan is None:
            return primitive(spec, *tensors, reference=self._reference)
        plans.remember_call(key, options, plan)
        return plan.apply(*tensors, plan) if plan.apply else plan.run(*tensors)
