"""Turn a short text into a unit vector, with an ONNX sentence encoder."""

import hashlib
import os

from memex_cli import startup

# It is read on import; the API's switch comes too late.
startup.lend_variables(ORT_DISABLE_TELEMETRY="1")

# ruff: noqa: E402
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from memex_cli.errors import ModelError
from memex_cli.models.embeddings.embedder_files import EmbedderFiles
from memex_cli.text import one_line, valid

Vector = NDArray[np.float32]

_MAX_TOKENS = 256
_MAX_CHARACTERS = 4000
_MAX_THREADS = 4
_BYTES_A_PIECE = 3


class Embedder:
    """A loaded sentence encoder. It is safe to share between threads."""

    def __init__(self, files: EmbedderFiles) -> None:
        # A name can come to mean other weights, so vectors are filed under the content.
        self.fingerprint = hashlib.sha256(files.weights + files.tokenizer).hexdigest()[:16]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # It would write past the TUI; errors are raised anyway.
        options.intra_op_num_threads = max(1, min(_MAX_THREADS, (os.cpu_count() or 1) // 2))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._tokenizer = Tokenizer.from_buffer(files.tokenizer)
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(_MAX_TOKENS)
            self._session = onnxruntime.InferenceSession(
                files.weights, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Neither library has a class of its own for these.
            raise ModelError(f"The embedder cannot be loaded: {_brief(error)}") from error
        self._inputs = [given.name for given in self._session.get_inputs()]
        self.width = len(self.embed("a"))

    def knows(self, word: str) -> bool:
        """Whether the tokenizer has a word in few pieces.

        One that has to be spelled out in tiny pieces lands near any other such noise.
        """
        pieces = self._tokenizer.encode(word, add_special_tokens=False).ids
        return len(word.encode()) >= _BYTES_A_PIECE * len(pieces)

    def embed(self, text: str) -> Vector:
        """Return a text's unit vector."""
        mean: Vector = self.token_vectors(text).mean(0, np.float32)
        return mean / np.float32(np.linalg.norm(mean) or 1)

    def token_vectors(self, text: str) -> Vector:
        """Return a row for each token of a text.

        It takes one at a time: in a batch, a quantised model's vectors depend on each other.
        """
        try:
            tokens = self._tokenizer.encode(valid(text[:_MAX_CHARACTERS])).ids or [0]
            ids = np.array([tokens], np.int64)
            known = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            states = self._session.run(None, {name: known[name] for name in self._inputs})[0]
        except Exception as error:
            raise ModelError(f"The embedder failed: {_brief(error)}") from error
        rows: Vector = np.nan_to_num(states.reshape(-1, states.shape[-1]))
        return rows


def _brief(error: Exception) -> str:
    return one_line(str(error), 200)
