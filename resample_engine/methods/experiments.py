"""The experiment that each kind of bootstrap scheme makes of a call."""

from __future__ import annotations

from functools import singledispatch

from ..data.table import Draw
from ..draws.schemes import NewResponse, Parametric, Reweighting, Scheme
from ..evaluation.experiment import Experiment
from ..evaluation.refitted import Refitted
from ..evaluation.reweighted import Reweighted
from ..evaluation.simulated import Simulated
from .call import Call


@singledispatch
def experiment_of(scheme: Scheme, call: Call) -> Experiment:
    raise NotImplementedError


@experiment_of.register
def _reweighted(scheme: Reweighting, call: Call) -> Experiment:
    return Reweighted.of(call.title, call.binding, scheme, call.key())


@experiment_of.register
def _refitted(scheme: NewResponse, call: Call) -> Experiment:
    return Refitted.of(call.title, call.binding, scheme, call.key())


@experiment_of.register
def _simulated(scheme: Parametric, call: Call) -> Experiment:
    binding = call.binding.loaded("a parametric bootstrap hands all rows to simulate")
    given = binding.evaluator.dataset.rebuild(Draw(), altered=True)
    return Simulated(call.title, binding, scheme.simulate, call.key(), given=(given,))
