"""Files from each version of the formats, which every later release has to open.

`python -m tests.serving.test_stored` writes those of the current version. Never rewrite a folder.
"""

import json
import shutil
from pathlib import Path

import pytest

import fastak as ak
from fastak.serving._file import FORMAT
from tests.helpers import clusters, trials_of
from tests.serving.models import HOLDOUT, MODELS, answers, assert_close, fitted

STORED = Path(__file__).with_name("stored")
ROWS = clusters(noise=0.8)


def search(folder, trials):
    model = ak.StructuredDataClassifier(max_trials=trials, directory=folder, seed=0, verbose=0)
    return model.set_params(models=["linear", "trees"]).fit(*ROWS, **HOLDOUT)


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.fastak")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_file_gives_the_answers_that_it_gave(path):
    model, recorded = ak.load(path), json.loads(path.with_suffix(".json").read_text())
    assert_close(answers(model, MODELS[path.stem][1]), recorded["answers"])
    assert list(model.leaderboard()["score"]) == recorded["scores"]


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/search")), ids=lambda f: f.parent.name)
def test_a_search_folder_opens(folder):
    model, recorded = ak.load(folder), json.loads(folder.with_suffix(".json").read_text())
    assert_close(answers(model, ROWS[0][:5]), recorded["answers"])
    assert list(model.leaderboard()["score"]) == recorded["scores"]


def test_a_search_folder_of_this_version_continues(tmp_path):
    """A release that changes this search's space may point this test at a newer folder."""
    folder = shutil.copytree(STORED / f"format_{FORMAT}" / "search", tmp_path / "search")
    before = trials_of(ak.load(folder))
    after = trials_of(search(folder, trials=3))
    assert list(after["seconds"][:2]) == list(before["seconds"])
    assert len(after) == 3


def test_every_task_is_stored():
    paths = (STORED / f"format_{FORMAT}").glob("*.fastak")
    stored = {json.loads(path.with_suffix(".json").read_text())["estimator"] for path in paths}
    assert stored == {"AutoModel", *ak.tasks.__all__} - {"load"}


def record(model, x, path):
    found = [array.tolist() for array in answers(model, x)]
    scores = list(model.leaderboard()["score"])
    path.write_text(
        json.dumps({"estimator": type(model).__name__, "answers": found, "scores": scores})
    )


if __name__ == "__main__":
    import os

    place = STORED / f"format_{FORMAT}"
    place.mkdir()
    os.chdir(place)  # so that no absolute path is among the stored arguments
    for name, (_, rows) in MODELS.items():
        fitted(name).save(f"{name}.fastak")
        record(fitted(name), rows, Path(f"{name}.json"))
    record(search("search", trials=2), ROWS[0][:5], Path("search.json"))
