"""A pool of persistent worker processes that recovers from crashes and timeouts.

The workers are plain subprocesses that exit with their parent. A `multiprocessing` pool would
either fork a process that may have torch threads, or import the user's script again.
"""

import os
import signal
import subprocess
import sys
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from multiprocessing import Pipe

from more_itertools import constrained_batches

from fairseq_reorder.errors import ReorderError
from fairseq_reorder.syntax.engine.results import ReorderingResult, Status
from fairseq_reorder.syntax.engine.worker import Sentence
from fairseq_reorder.syntax.settings import WorkerSettings
from fairseq_reorder.syntax.trees import parse_sentence_tree

_BATCH_WORDS = 3_000
_TREE_CHARACTERS_PER_WORD = 16
_LOAD_TIMEOUT_SECONDS = 300
# A worker blocked on I/O uses no CPU time, so its wall-clock timeout is this multiple of the CPU
# timeout.
_WALL_TIMEOUT_FACTOR = 3
_POLL_INTERVAL_SECONDS = 0.25
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"], "1"
)


class _BatchError(Exception):
    """A worker failed to process a batch. The arguments are a `Status` and a reason."""


def _kill_process(process: subprocess.Popen[bytes], parent_pid: int) -> None:
    if os.getpid() == parent_pid:  # A forked child must not kill its parent's workers.
        process.kill()
        process.wait()


class _Worker:
    def __init__(self, settings: WorkerSettings) -> None:
        self._timeout_seconds = settings.limits.timeout_seconds
        self._is_ready = False
        self._parent_pid = os.getpid()
        worker_input, self._requests = Pipe(duplex=False)
        self._replies, worker_output = Pipe(duplex=False)
        with worker_input, worker_output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "fairseq_reorder.syntax.engine.worker"],
                stdin=worker_input.fileno(),
                stdout=worker_output.fileno(),
                stderr=subprocess.DEVNULL,
                env=os.environ
                | _SINGLE_THREAD_ENVIRONMENT
                | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                process_group=0,  # Only the parent receives Ctrl-C.
            )
        self.stop = weakref.finalize(self, _kill_process, self._process, self._parent_pid)
        self._write((settings, self._parent_pid))

    @property
    def is_usable(self) -> bool:
        return self._parent_pid == os.getpid() and self._process.poll() is None

    def send(self, batch: Sequence[Sentence]) -> None:
        if not self._is_ready:
            try:
                self._read(_LOAD_TIMEOUT_SECONDS)
            except _BatchError as error:
                raise ReorderError(f"cannot load the parser: {error.args[1]}") from None
            self._is_ready = True
        self._write(batch)

    def receive(self) -> list[ReorderingResult]:
        """Return the next partial results of the current batch."""
        return self._read(_WALL_TIMEOUT_FACTOR * self._timeout_seconds)

    def _write(self, message: object) -> None:
        with suppress(BrokenPipeError):  # The next read reports the exit status.
            self._requests.send(message)

    def _read(self, timeout_seconds: float) -> list[ReorderingResult]:
        # Count polls instead of elapsed time, so that time spent suspended is excluded.
        poll_attempts = range(1 + int(timeout_seconds / _POLL_INTERVAL_SECONDS))
        if not any(self._replies.poll(_POLL_INTERVAL_SECONDS) for _ in poll_attempts):
            self.stop()
            raise _BatchError(Status.TIMED_OUT, f"no reply within {timeout_seconds:g} s")
        try:
            reply = self._replies.recv()
        except EOFError, OSError:
            if (exit_status := self._process.wait()) == -signal.SIGPROF:
                reason = f"exceeded the timeout of {self._timeout_seconds:g} s of CPU time"
                raise _BatchError(Status.TIMED_OUT, reason) from None
            raise _BatchError(
                Status.CRASHED, f"the worker exited with status {exit_status}"
            ) from None
        if isinstance(reply, ReorderError):
            raise reply
        if isinstance(reply, str):
            raise _BatchError(Status.CRASHED, reply)
        return reply


class WorkerPool:
    """Starts workers on demand, and uses at most `max_workers` in each call of `run`."""

    def __init__(self, settings: WorkerSettings, max_workers: int) -> None:
        self._settings = settings
        self._max_workers = max_workers
        self._idle_workers: list[_Worker] = []

    def __reduce__(self) -> tuple[type, tuple[WorkerSettings, int]]:
        return WorkerPool, (self._settings, self._max_workers)

    def close(self) -> None:
        """Stop all idle workers."""
        while self._idle_workers:
            self._idle_workers.pop().stop()

    def run(self, sentences: Iterable[Sentence]) -> Iterator[ReorderingResult]:
        """Yield the result of each sentence, in input order."""
        batches: Iterator[Sequence[Sentence]] = constrained_batches(
            sentences, _BATCH_WORDS, get_len=_estimate_size, strict=False
        )
        initial_batches = list(islice(batches, self._max_workers))
        # Acquire all workers before sending, so that new workers load the parser in parallel.
        workers = [self._acquire_worker() for _ in initial_batches]
        pending: deque[tuple[int, Sequence[Sentence]]] = deque()
        try:
            for worker_index, batch in enumerate(initial_batches):
                pending.append((worker_index, batch))
                workers[worker_index].send(batch)
            while pending:
                next_batch = next(batches, None)
                worker_index, batch = pending[0]
                results = self._collect_results(workers, worker_index, batch)
                if next_batch:
                    pending.append((worker_index, next_batch))
                    self._send_batch(workers, worker_index, next_batch)
                pending.popleft()
                yield from results
        finally:
            # A worker with an unread reply cannot be reused by the next call.
            for worker_index, _ in pending:
                workers[worker_index].stop()
            self._idle_workers += workers

    def _acquire_worker(self) -> _Worker:
        with suppress(IndexError):
            while True:
                if (worker := self._idle_workers.pop()).is_usable:
                    return worker
        return _Worker(self._settings)

    def _send_batch(
        self, workers: list[_Worker], worker_index: int, batch: Sequence[Sentence]
    ) -> None:
        if not workers[worker_index].is_usable:
            workers[worker_index] = self._acquire_worker()
        workers[worker_index].send(batch)

    def _collect_results(
        self, workers: list[_Worker], worker_index: int, batch: Sequence[Sentence]
    ) -> list[ReorderingResult]:
        """Return the results of `batch`. After a failure, retry the remaining sentences singly."""
        results: list[ReorderingResult] = []
        try:
            while len(results) < len(batch):
                results += workers[worker_index].receive()
        except _BatchError as error:
            if len(batch) == 1:
                words = parse_sentence_tree(batch[0])[1] if isinstance(batch[0], str) else batch[0]
                return [ReorderingResult.create_unchanged(words, *error.args)]
        for sentence in batch[len(results) :]:
            self._send_batch(workers, worker_index, [sentence])
            results += self._collect_results(workers, worker_index, [sentence])
        return results


def _estimate_size(sentence: Sentence) -> int:
    """Estimate the word count of `sentence`, plus 1 so that empty sentences also fill a batch."""
    return 1 + len(sentence) // (_TREE_CHARACTERS_PER_WORD if isinstance(sentence, str) else 1)
