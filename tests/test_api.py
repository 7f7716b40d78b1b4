"""The public surface, which every later release has to keep."""

import inspect
import pkgutil
import re

import pytest
from sklearn.base import clone

import fastak as ak
from tests.helpers import ROOT, small

PINNED = ROOT / "tests" / "api.txt"


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def surface():
    for module in (ak, ak.layers):
        for name in module.__all__:
            thing = getattr(module, name)
            if callable(thing) and name != "FallbackWarning":
                yield f"{module.__name__}.{name}{signature(thing)}"
            else:
                yield f"{module.__name__}.{name}"
    for kind in (ak.AutoModel, ak.ImageClassifier, ak.Block):
        for name, member in inspect.getmembers(kind):
            inherited = kind is ak.ImageClassifier and name != "fit"
            if not name.startswith("_") and not inherited:
                yield f"{kind.__name__}.{name}{signature(member) if callable(member) else ''}"
    for name, member in inspect.getmembers(ak.Greedy):
        if not name.startswith("_"):
            yield f"Greedy.{name}{signature(member) if callable(member) else ''}"
    for name, member in inspect.getmembers(ak.TimeseriesForecaster, callable):
        if not name.startswith("_") and name in vars(ak.TimeseriesForecaster):
            yield f"TimeseriesForecaster.{name}{signature(member)}"
    yield f"Episodes.take{signature(ak.Episodes.take)}"
    for found in pkgutil.iter_modules(ak.hypermodel.__path__):
        names = getattr(ak.hypermodel, found.name).__all__
        yield f"fastak.hypermodel.{found.name}: {' '.join(names)}"


def test_the_surface_is_the_pinned_one():
    assert list(surface()) == PINNED.read_text().splitlines()


@pytest.mark.parametrize(
    ("call", "nearest"),
    [
        (lambda: ak.ImageClassifier(max_trial=1), "max_trials"),
        (lambda: ak.ImageRegressor().fit(epoch=1), "epochs"),
        (lambda: ak.ImageClassifier().predict_proba(None, batchsize=1), "batch_size"),
        (lambda: ak.ConvBlock(filter=8), "filters"),
        (lambda: ak.load("x", kernel="auto"), "kernels"),
    ],
)
def test_an_unknown_argument_is_met_with_the_nearest(call, nearest):
    with pytest.raises(TypeError, match=re.escape(f"Did you mean {nearest!r}?")):
        call()


def test_clone_keeps_the_arguments_and_drops_the_model(classifier):
    twin = clone(classifier).set_params(tuner="random", time_limit=5)
    assert twin.get_params() == classifier.get_params() | {"tuner": "random", "time_limit": 5}
    assert isinstance(twin.tuner, ak.RandomSearch)
    assert isinstance(classifier.tuner, ak.Greedy)
    assert not hasattr(twin, "classes_")
    assert clone(small(seed=7)).seed == 7
    with pytest.raises(ValueError, match="Did you mean 'seed'"):
        twin.set_params(sed=1)


@pytest.mark.parametrize(
    "name", [n for n in ak.__all__ if re.search(r"ifier|ressor|caster|^Auto", n)]
)
def test_help_has_a_line_for_every_argument(name):
    kind = getattr(ak, name)
    for thing in [kind, *[kind.fit] * name.endswith(("ifier", "ressor"))]:
        listed = re.findall(r"^    (\w+): ", inspect.getdoc(thing), re.MULTILINE)
        assert sorted(listed) == sorted(inspect.signature(thing).parameters.keys() - {"self"})


def test_repr_shows_what_differs_from_the_defaults():
    assert repr(ak.ImageRegressor(seed=3)) == "ImageRegressor(seed=3)"


def test_only_classifiers_have_probabilities():
    assert hasattr(ak.ImageClassifier(), "predict_proba")
    assert not hasattr(ak.ImageRegressor(), "predict_proba")


if __name__ == "__main__":  # python -m tests.test_api, after adding to the surface on purpose
    PINNED.write_text("".join(f"{line}\n" for line in surface()))
