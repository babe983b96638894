"""Ray actors for single tasks on GPUs. Each keeps its card, or its share of one, until it ends.

Ray's own tasks would not do. A process that is used again may be given another card, which CUDA
ignores once it has started. And its model would stay on a card that Ray counts as free.
"""

import threading
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayActorError

from ..training.worker import RESTARTS
from .capacity import Request

Wait = Callable[[list[Any]], Any]  # Ray's futures -> the first that is done


class _Actor:
    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def ping(self) -> None:
        pass


class GpuWorkers:
    """They start as they are needed, up to `most`.

    Work goes only to one that is running and free. Another job may hold the card that a new one
    waits for, and two jobs that each had work queued there would wait for each other for ever.
    """

    def __init__(self, request: Request, most: int, wait: Wait) -> None:
        self._kind: Any = ray.remote(num_cpus=1, num_gpus=request.gpus)(_Actor)
        self._most, self._wait, self._lock = most, wait, threading.Lock()
        self._actors: dict[Any, Any] = {}  # by the future of the last call to each

    def start(self, name: str, *call: Any) -> Callable[[], Any]:
        """Wait for a free worker, and give a call that waits for the result."""
        first = self._submit(name, call)

        def result() -> Any:
            future = first
            for _ in range(RESTARTS):
                try:
                    return ray.get(self._wait([future]))
                except RayActorError:
                    future = self._submit(name, call)
            return ray.get(self._wait([future]))

        return result

    def close(self) -> None:
        while self._actors:
            ray.kill(self._actors.popitem()[1])

    def _submit(self, name: str, call: tuple[Any, ...]) -> Any:
        with self._lock:
            actor = self._take_living()
            future = actor.call.options(name=name).remote(*call)
            self._actors[future] = actor
            return future

    def _take_living(self) -> Any:
        for _ in range(self._most + RESTARTS):  # a lost node may have taken them all
            try:
                return self._take_free()
            except RayActorError:
                continue
        return self._take_free()

    def _take_free(self) -> Any:
        if len(self._actors) < self._most and not ray.wait([*self._actors], timeout=0)[0]:
            new = self._kind.remote()
            self._actors[new.ping.remote()] = new
        actor = self._actors.pop(self._wait([*self._actors]))
        ray.get(actor.ping.remote())
        return actor
