"""Where pretrained word vectors come from: a text file, or a Hugging Face model."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from qexec.errors import InputError, import_extra
from qexec.support.arrays import Floats
from qexec.text.vector_files import read_vectors

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_ENDING = re.compile(r"\.(txt|vec|gz|bz2|xz|zip|bin|[ct]sv|emb|w2v|glove|model|kv|npz|\d+d)$")
_NEEDED = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_WORDS_AT_ONCE = 256
_MOST_PIECES = 32


class Source(NamedTuple):
    kind: Literal["file", "folder", "hub"]
    name: str

    def vectors(self, words: Sequence[str], download: bool) -> Floats:
        """(words, dimensions), with zeros for a word that it lacks."""
        path = Path(self.name)
        if self.kind != "hub" and not (path.is_file() if self.kind == "file" else path.is_dir()):
            raise InputError(
                f"Put the {self.kind} back at {self.name}, or open the model with --embeddings "
                "set to its new place."
            )
        if self.kind == "file":
            return read_vectors(path, words)
        return _encode(*_pretrained(self.name, download and self.kind == "hub"), words)


def locate(given: str | os.PathLike[str]) -> Source:
    """What looks like a path is one, so that a slip of the hand asks nothing of the network."""
    path = Path(given).expanduser()
    if str(given) and (path.is_file() or path.is_dir()):
        return Source("folder" if path.is_dir() else "file", str(path.resolve()))
    is_name = isinstance(given, str) and _HUB_NAME.fullmatch(given)
    if not is_name or path.parent.is_dir() or _FILE_ENDING.search(path.name.lower()):
        raise InputError(
            f"--embeddings: there is no file or folder {str(given)!r}. Give a GloVe or word2vec "
            "text file, or a Hugging Face model as OWNER/NAME where no folder is called OWNER."
        )
    return Source("hub", str(given))


def _pretrained(name: str, download: bool) -> tuple[Any, Any]:
    """Its tokeniser and network. A model that is in the cache is not asked for again."""
    import_extra("torch", "embeddings")
    hub = import_extra("huggingface_hub", "embeddings")
    with suppress(Exception) if download else _explained(name, download):
        return _load(name)
    with _explained(name, download):
        hub.snapshot_download(name, allow_patterns=_NEEDED, ignore_patterns="*/*")
        return _load(name)


@lru_cache(maxsize=2)
def _load(name: str) -> tuple[Any, Any]:
    """From disk alone. Neither the model's own code nor a pickle is ever loaded."""
    transformers = import_extra("transformers", "embeddings")
    if _HUB_NAME.fullmatch(name):  # Given a name, transformers may still ask the network.
        hub = import_extra("huggingface_hub", "embeddings")
        name = hub.snapshot_download(name, local_files_only=True)
    safely = {"local_files_only": True, "trust_remote_code": False}
    network = transformers.AutoModel.from_pretrained(name, use_safetensors=True, **safely)
    if network.main_input_name != "input_ids":
        raise ValueError("it takes no text")
    return transformers.AutoTokenizer.from_pretrained(name, **safely), network.float()


@contextmanager
def _explained(name: str, downloading: bool) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each of these libraries has errors of its own.
        cause = str(error).strip().partition("\n")[0][:200]
        remedy = (
            "Give --embeddings a text model with safetensors weights, and no code of its own."
            if downloading or not _HUB_NAME.fullmatch(name)
            else f"Only training downloads. To get it, run: `hf download {name}`"
        )
        raise InputError(f"Cannot load the model {name!r} ({cause}). {remedy}") from None


def _encode(tokeniser: Any, network: Any, words: Sequence[str]) -> Floats:
    """Two views of each word, side by side: its pieces' own vectors, and the network's output."""
    torch = import_extra("torch", "embeddings")
    network = network.get_encoder() if network.config.is_encoder_decoder else network
    table = network.get_input_embeddings()
    read = tokeniser(
        list(words), truncation=True, max_length=_MOST_PIECES, return_special_tokens_mask=True
    )
    own = [
        [
            not special and piece != tokeniser.unk_token_id
            for piece, special in zip(*row, strict=True)
        ]
        for row in zip(read["input_ids"], read["special_tokens_mask"], strict=True)
    ]
    # Words of equally many pieces need no padding.
    lengths = np.array([len(row) * any(row) for row in own])
    vectors = np.zeros((len(words), table.weight.shape[1] + network.config.hidden_size), np.float32)
    with torch.inference_mode():
        for length in np.unique(lengths[lengths > 0]):
            alike = np.flatnonzero(lengths == length)
            for rows in np.array_split(alike, len(alike) // _WORDS_AT_ONCE + 1):
                pieces = torch.tensor([read["input_ids"][row] for row in rows])
                mask = torch.tensor([own[row] for row in rows])
                views = (
                    (table(pieces) * mask[..., None]).sum(1),
                    network(input_ids=pieces).last_hidden_state.mean(1),
                )
                vectors[rows] = torch.hstack([*map(torch.nn.functional.normalize, views)])
    return vectors
