"""Starts a worker process and sends it requests. `protocol.py` describes the messages."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from EviGroundLib.errors import EviGroundError, InputError, InstallError, ModelError, StorageError
from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.worker import protocol

WORKER_PYTHON_VARIABLE = "EVIGROUND_WORKER_PYTHON"
CPU_ONLY_VARIABLES = {"CUDA_VISIBLE_DEVICES": "-1"}
CREATE_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_ERROR_TYPES = {error_type.__name__: error_type for error_type in (InputError, ModelError, InstallError, StorageError)}


def build_python_arguments(code: str) -> list[str]:
    """Return the arguments that make another Python run `code` with this copy of `EviGroundLib` imported.

    The parent directory of the package leaves `sys.path` again, because the packages beside it were built for this
    Python and would hide those of the other one.
    """
    parent_directory = str(Path(__file__).resolve().parents[2])
    import_package = "import sys; sys.path.insert(0, sys.argv.pop(1)); import EviGroundLib; del sys.path[0]"
    return ["-P", "-X", "utf8", "-c", f"{import_package}; {code}", parent_directory]


def _get_default_executable() -> str:
    return os.environ.get(WORKER_PYTHON_VARIABLE) or sys.executable


@dataclass(frozen=True)
class Interpreter:
    """A Python executable with its environment variables. None inherits those of this process."""

    executable: str = field(default_factory=_get_default_executable)
    environment: Mapping[str, str] | None = None

    def with_variables(self, variables: Mapping[str, str]) -> Interpreter:
        return replace(self, environment={**(self.environment or os.environ), **variables})


@dataclass(frozen=True)
class WorkerSession:
    """The exclusive use of a worker, with a temporary directory for the images that go to and from it."""

    process: subprocess.Popen[bytes]
    directory: Path

    def send_request(
        self, request: protocol.Request, progress: ProgressCallback, on_text: Callable[[str], None] | None = None
    ) -> Any:
        """Send `request`, wait, and return the JSON value of its result. Raises `ModelError` if the worker dies."""
        request_id = uuid.uuid4().hex
        request_pipe, response_pipe = _get_pipes(self.process)
        with suppress(OSError, ValueError):  # if the worker has died, its output gives the cause
            request_pipe.write(protocol.format_request(request_id, self.directory, request).encode() + b"\n")
            request_pipe.flush()
        last_log_line = ""
        for line in response_pipe:
            match protocol.parse_response(line, request_id):
                case protocol.Progress(fraction, message):
                    progress(fraction, message)
                case protocol.PartialText(text) if on_text:
                    on_text(text)
                case protocol.Failure(error_type, message):
                    raise _ERROR_TYPES[error_type](message)
                case protocol.Result(value_json):
                    return json.loads(value_json)
                case None if line.strip():
                    last_log_line = line.decode(errors="replace").strip().rpartition("\r")[2]
        status = self.process.wait()
        cause = last_log_line if last_log_line and status > 0 else "memory may have run out"
        raise ModelError(f"The models stopped with status {status}: {cause.rstrip('.')}.")


def create_failure(error: EviGroundError) -> protocol.Failure:
    """Return the message that makes `send_request` raise an error of the same category as `error`."""
    names = (name for name, error_type in _ERROR_TYPES.items() if isinstance(error, error_type))
    return protocol.Failure(error_type=next(names, InputError.__name__), message=str(error))


class WorkerClient:
    """Owns one worker process, which starts on first use and keeps its models loaded between requests."""

    def __init__(self, interpreter: Interpreter | None = None) -> None:
        self._interpreter = interpreter or Interpreter()
        self._process: subprocess.Popen[bytes] | None = None
        self._process_lock = threading.Lock()
        self._session_lock = threading.Lock()

    def set_interpreter(self, interpreter: Interpreter) -> None:
        if interpreter != self._interpreter:
            self.stop()
        self._interpreter = interpreter

    @contextmanager
    def open_session(self) -> Iterator[WorkerSession]:
        with (
            self._session_lock,
            tempfile.TemporaryDirectory(prefix="eviground-", ignore_cleanup_errors=True) as directory,
        ):
            try:
                yield WorkerSession(process=self._ensure_process(), directory=Path(directory))
            except (CancelledError, KeyboardInterrupt, ModelError):
                self.stop()  # the worker would go on computing, or keep the GPU's memory
                raise

    def stop(self) -> None:
        """End the worker process, even during a request. Safe to call from another thread."""
        with self._process_lock:
            process = self._process
            self._process = None
        if process is None:
            return
        if sys.platform == "win32":  # Windows has no process groups to signal
            command = ["taskkill", "/T", "/F", "/PID", str(process.pid)]
            subprocess.run(command, capture_output=True, creationflags=CREATE_NO_WINDOW, check=False)
        # Slicer's launcher starts Python as its child. That child survives the kill, but exits when its input closes.
        request_pipe, _ = _get_pipes(process)
        with suppress(OSError):
            request_pipe.close()
        process.kill()
        process.wait()

    def _ensure_process(self) -> subprocess.Popen[bytes]:
        with self._process_lock:
            if self._process is None or self._process.poll() is not None:
                self._process = _start_worker(self._interpreter)
            return self._process


def _start_worker(interpreter: Interpreter) -> subprocess.Popen[bytes]:
    try:
        process = subprocess.Popen(
            [interpreter.executable, *build_python_arguments("from EviGroundLib.worker.server import serve; serve()")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=interpreter.environment,
            creationflags=CREATE_NO_WINDOW,
            start_new_session=True,
        )
    except OSError as error:
        raise InputError(f"The Python {interpreter.executable} cannot be started: {error.strerror}.") from error
    if sys.platform != "win32":
        threading.Thread(target=_kill_process_group_on_exit, args=(process,), daemon=True).start()
    return process


def _kill_process_group_on_exit(process: subprocess.Popen[bytes]) -> None:
    """Kill the children of a worker that has exited. They would keep its output pipe open and block the reader."""
    process.wait()
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)


def _get_pipes(process: subprocess.Popen[bytes]) -> tuple[IO[bytes], IO[bytes]]:
    assert process.stdin and process.stdout
    return process.stdin, process.stdout
