"""`qexec.load`: opening a stored model as the class that its task names."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, overload

from qexec.api.trained import Trained
from qexec.errors import InputError
from qexec.formats.model_file import read_model_fields
from qexec.formats.versions import reading
from qexec.models.registry import model_class
from qexec.options.describing import documented
from qexec.options.keywords import GIVEN_AGAIN, ProfileKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.imports import import_in_turn
from qexec.training.run_folder import MODEL_FILE

if TYPE_CHECKING:
    from qexec.api.classifier import Classifier
    from qexec.api.regressor import Regressor
    from qexec.api.runs import Run

_Trained = TypeVar("_Trained", bound=Trained)
_TASKS = {
    "classification": ("classifier", "Classifier"),
    "regression": ("regressor", "Regressor"),
    "minimum": ("minimised", "Minimised"),
}


@overload
def load(
    path: str | os.PathLike[str] | None,
    *,
    task: Literal["classification"] | None = None,
    angles: Callable[..., Any] | None = None,
    reader: Any = None,
    rewrite: Any = None,
    embeddings: str | os.PathLike[str] | None = None,
    **keywords: Unpack[ProfileKeywords],
) -> "Classifier": ...
@overload
def load(
    path: Any,
    *,
    task: Literal["regression"],
    angles: Callable[..., Any] | None = None,
    reader: Any = None,
    rewrite: Any = None,
    embeddings: str | os.PathLike[str] | None = None,
    **keywords: Unpack[ProfileKeywords],
) -> "Regressor": ...
@overload
def load(
    path: "Run[_Trained]",
    *,
    angles: Callable[..., Any] | None = None,
    reader: Any = None,
    rewrite: Any = None,
    embeddings: str | os.PathLike[str] | None = None,
    **keywords: Unpack[ProfileKeywords],
) -> _Trained: ...
@documented(ProfileKeywords)
def load(
    path: Any,
    *,
    task: str | None = None,
    angles: Callable[..., Any] | None = None,
    reader: Any = None,
    rewrite: Any = None,
    embeddings: str | os.PathLike[str] | None = None,
    **keywords: Unpack[ProfileKeywords],
) -> Any:
    """Open a trained model. Its methods use these keywords, unless they name a backend themselves.

    Args:
        path: A run folder, a model file, or what `train` returned.
        task: Refuse a model of any other. It also tells a type checker what comes back.
        angles: The function that it was trained with, if any.
        reader: The lambeq reader of your own that it was trained with, if any.
        rewrite: The same for a lambeq rewriter with rules of your own.
        embeddings: Where the word vectors that it was trained with are now, if they have moved.
    """
    trained = with_objects(
        load_trained(path, angles, keywords), {"reader": reader, "rewrite": rewrite}
    )
    if task not in (None, trained.task):
        raise InputError(f"The task of {run_path(path)} is {trained.task!r}, not {task!r}.")
    return with_embeddings(trained, embeddings, download=False)


def load_trained(
    path: Any, angles: Callable[..., Any] | None = None, keywords: Mapping[str, Any] | None = None
) -> Trained:
    """`load`, for code that serves every task."""
    path, keywords = run_path(path), keywords or {}
    file = path / MODEL_FILE if path.is_dir() else path
    if path.is_dir() and not file.exists():
        raise InputError(f"{path} is not a run folder: it has no {MODEL_FILE}.")
    fields = _read_fields(file)
    parse_keywords(ProfileKeywords, keywords)
    with reading(file):
        module, name = _TASKS[fields["task"]]
        kind: type[Trained] = getattr(import_in_turn(f"qexec.api.{module}"), name)
        stored = kind.schema(**fields)
        model = model_class(stored.kind).from_json(stored.model)
        trained = kind.restored(model, stored, keywords)
    if angles is None:
        return trained
    if model.kind != "function":
        raise InputError(f"{file} was not trained with an angles= function.")
    return replace(trained, model=replace(model, function=angles))


def with_objects(trained: _Trained, options: Mapping[str, Any]) -> _Trained:
    """With the lambeq objects among the options, which a file can only name."""
    if given := {name: options[name] for name in GIVEN_AGAIN if options.get(name) is not None}:
        return replace(trained, model=trained.model.with_objects(given))
    return trained


def with_embeddings(trained: _Trained, given: Any, download: bool) -> _Trained:
    """With its word vectors' source in the `given` place, if there is one."""
    if given is None:
        return trained
    model: Any = trained.model
    if getattr(model, "vectors", None) is None:
        raise InputError("The model was trained without --embeddings. Leave it out.")
    return replace(trained, model=replace(model, vectors=model.vectors.moved_to(given, download)))


def run_path(run: Any) -> Path:
    """From a path, or from what `train` returned."""
    path = getattr(run, "path", run)
    if not isinstance(path, str | os.PathLike):
        raise InputError("This needs a run folder or a model file. Train with out=FOLDER.")
    return Path(path)


def _read_fields(file: Path) -> dict[str, Any]:
    try:
        return read_model_fields(file)
    except InputError as error:
        # A file of another kind is not a damaged model.
        if file.suffix != ".json" and getattr(error.__cause__, "pos", None) == 0:
            raise InputError(f"{file} is not a run folder or a model file.") from None
        raise
