"""A pool of forked workers that can say what each is doing, and that never outlive their parent."""

import collections
import contextlib
import itertools
import mmap
import os
import queue
import signal
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import Any

from feedline.processes.channel import Channel
from feedline.processes.child import become_worker, flush_output
from feedline.processes.fork import LOCKED_GENERATOR_STATUS, fork_process
from feedline.storage import relay
from feedline.waiting import InterruptibleFuture, wait_interruptibly

# Runs a task in a worker. It may keep three numbers in its second argument, for the parent to read.
type Handler = Callable[[Any, memoryview], Any]
TASKS_PER_WORKER = 2  # so that it has the next at hand while its parent waits for the GIL
_REAPING_SECONDS = 1
_MIN_START_TIMEOUT_SECONDS, _DEFAULT_START_TIMEOUT_SECONDS = 2.0, 60.0


class WorkerDiedError(BrokenExecutor):
    def __init__(self, message: str, progress: Sequence[int]) -> None:
        super().__init__(message)
        self.progress = progress


class ProcessPool:
    """Forks a worker for each seed. Whichever has room takes the next task.

    It raises TimeoutError if a worker cannot be started in `timeout` seconds.
    """

    def __init__(self, handler: Handler, seeds: Sequence[int], timeout: float | None) -> None:
        self._tasks: queue.SimpleQueue[tuple[Any, Future[Any]] | None] = queue.SimpleQueue()
        self._workers: list[_Worker] = []
        self._lock = threading.RLock()
        self._error: BaseException | None = None
        self._idle: set[_Worker] = set()
        flush_output()  # or each worker would print it again
        try:
            for seed in seeds:
                self._add_worker(handler, seed, timeout or _DEFAULT_START_TIMEOUT_SECONDS)
        except BaseException:
            self.close()
            raise

    def _add_worker(self, handler: Handler, seed: int, timeout: float) -> None:
        timeout = max(timeout, _MIN_START_TIMEOUT_SECONDS)
        deadline = time.monotonic() + timeout
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            self._workers.append(worker := _Worker())
            if channels := worker.start(handler, seed, remaining_seconds):
                self._idle.add(worker)
                _start_thread(self._converse, worker, channels)
                return
            self._workers.pop()
        raise TimeoutError(
            f"a worker process did not start in {timeout:g} s. It may be blocked on a lock that "
            "another thread held at the fork; pause that thread, or pass processes=0"
        )

    def submit(self, task: Any) -> Future[tuple[Any, int]]:
        """The future gives the result, and the bytes that it took."""
        future: Future[Any] = InterruptibleFuture()
        with self._lock:
            if self._error is None:
                self._tasks.put((task, future))
            else:
                future.set_exception(self._error)
        return future

    def progress(self) -> list[list[int]]:
        return [worker.progress.tolist() for worker in self._workers]

    def close(self) -> None:
        self._refuse(BrokenExecutor("the worker processes were stopped"))
        for worker in self._workers:
            worker.kill()
        for worker in self._workers:
            worker.has_ended.wait(_REAPING_SECONDS)

    def _refuse(self, error: BaseException) -> None:
        with self._lock:
            if self._error is None:
                self._error = error
                self._tasks.put(None)

    def _converse(self, worker: _Worker, channels: Sequence[Channel]) -> None:
        """Each channel carries one task and its answer, and they take turns."""
        free = collections.deque(channels)
        sent: collections.deque[tuple[Channel, Future[Any]]] = collections.deque()
        while True:
            entry: Any = ()
            if not sent:
                self._idle.add(worker)
                entry = self._tasks.get()
                self._idle.discard(worker)
            elif free and not self._idle:
                with contextlib.suppress(queue.Empty):
                    entry = self._tasks.get_nowait()
            if entry is None:
                self._tasks.put(None)  # for the next thread
                if not sent:
                    break
            if not entry:
                channel, future = sent.popleft()
                self._attempt(worker, future, _answer, channel, future)
                free.append(channel)
            elif self._attempt(worker, entry[1], free[0].send, entry[0]):
                sent.append((free.popleft(), entry[1]))
        for channel in channels:
            channel.close()

    def _attempt(self, worker: _Worker, future: Future[Any], call: Any, *arguments: Any) -> bool:
        try:
            call(*arguments)
        except ConnectionError:
            self._refuse(death := worker.death())
            future.set_exception(death)
        except BaseException as error:
            future.set_exception(error)
        return not future.done()


def _answer(channel: Channel, future: Future[Any]) -> None:
    result, error = channel.receive()
    if error is not None:
        raise error
    future.set_result((result, channel.received_bytes))


class _Worker:
    def __init__(self) -> None:
        self.progress = memoryview(mmap.mmap(-1, 24)).cast("q")
        self.has_ended = threading.Event()
        self._process: int | None = None
        self._status: int | None = None

    def start(self, handler: Handler, seed: int, timeout: float) -> Sequence[Channel]:
        """Return its channels, once it no longer shares any file's position with this process.

        Return no channels if it inherited a locked generator, or is not ready in `timeout` seconds.
        """
        deadline = time.monotonic() + timeout
        parent_ends, child_ends = zip(
            *(Channel.pair() for _ in range(TASKS_PER_WORKER + 1)), strict=True
        )
        forked: Future[None] = InterruptibleFuture()
        _start_thread(self._supervise, handler, seed, timeout, parent_ends, child_ends, forked)
        forked.result()
        try:
            if wait_interruptibly(parent_ends[1].poll, max(deadline - time.monotonic(), 0)):
                parent_ends[1].receive()
                serve_remote_reads(parent_ends[0])
                return parent_ends[1:]
        except ConnectionError:
            death = self.death()
            if self._status != LOCKED_GENERATOR_STATUS:
                raise death from None
        self.kill()
        self.has_ended.wait(_REAPING_SECONDS)
        for channel in parent_ends:
            channel.close()
        return ()

    def kill(self) -> None:
        if self._process is not None and not self.has_ended.is_set():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._process, signal.SIGKILL)

    def death(self) -> WorkerDiedError:
        self.has_ended.wait(_REAPING_SECONDS)
        how = "is gone" if self._status is None else f"exited with status {self._status}"
        if self._status is not None and self._status < 0:
            names = {each.value: each.name for each in signal.Signals}
            how = f"was killed by {names.get(-self._status, f'signal {-self._status}')}"
            how += " (perhaps for lack of memory)" * (self._status == -signal.SIGKILL)
        return WorkerDiedError(f"worker process {self._process} {how}", self.progress.tolist())

    def _supervise(
        self,
        handler: Handler,
        seed: int,
        timeout: float,
        parent_ends: Any,
        child_ends: Any,
        forked: Future[None],
    ) -> None:
        """The worker dies with this thread. Being new, it passes on no OpenMP team to hang on."""
        try:
            parent = os.getpid()
            if (process := fork_process(timeout)) == 0:
                _live(handler, seed, parent, child_ends, self.progress)
            self._process = process
            for channel in child_ends:
                channel.close()
            forked.set_result(None)
            with contextlib.suppress(ChildProcessError):
                self._status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        except Exception as error:
            forked.set_exception(error)
        finally:
            self.has_ended.set()
            for channel in parent_ends:
                channel.hang_up()


def _start_thread(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, name="feedline-worker", daemon=True).start()


def serve_remote_reads(channel: Channel) -> None:
    """Answer a forked child's `relay` on a new thread, until either end hangs up."""

    def serve() -> None:
        with contextlib.closing(channel), contextlib.suppress(ConnectionError):
            relay.serve(channel)

    _start_thread(serve)


def _live(handler: Handler, seed: int, parent: int, channels: Any, progress: memoryview) -> None:
    try:
        become_worker(parent, seed)
        relay.relay_through(channels[0])
        channels[1].send(None)
        for channel in itertools.cycle(channels[1:]):
            try:
                answer = handler(channel.receive(), progress), None
                flush_output()
                channel.send(answer)
            except ConnectionError:
                return
            except Exception as error:
                channel.send((None, error))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
