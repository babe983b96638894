"""A local Ray that is told of two GPUs. It hands out their numbers, and nothing uses them."""

import os
import time
from unittest.mock import patch

import psutil
import pytest

from faults import wait_for
from sdc.tasks.core.compute import ComputeSettings
from sdc.tasks.core.display import Silent
from sdc.tasks.core.errors import SdcError
from sdc.tasks.stages import ray_session

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def open_tasks(tmp_path_factory):
    compute, scratch = (
        ComputeSettings(cpus=4, gpu=True, runs_per_gpu=1),
        tmp_path_factory.mktemp("x"),
    )
    with patch.dict(os.environ), patch.object(ray_session, "count_gpus", lambda _: 2):
        yield lambda: ray_session.Tasks(compute, scratch, Silent())
        ray_session.disconnect()


def places(tasks, count):
    """The process and the card of each of so many tasks."""

    def place():
        time.sleep(0.2)
        return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"], psutil.Process().cmdline()[0]

    return {result() for result in [tasks.start(place) for _ in range(count)]}


def test_a_card_has_one_process_until_it_is_given_back(open_tasks):
    tasks, seen = open_tasks(), set()
    wait_for(lambda: seen.update(places(tasks, 3)) or len(seen) > 1)
    seen |= places(tasks, 1) | places(tasks, 5)
    processes, cards, titles = zip(*seen, strict=True)
    assert (len({*processes}), sorted(cards), {*titles}) == (2, ["0", "1"], {"ray::place"})
    tasks.close()
    wait_for(lambda: not any(map(psutil.pid_exists, processes)))


def test_two_jobs_that_each_hold_a_card_both_finish_and_outlive_a_worker(open_tasks):
    first, second = open_tasks(), open_tasks()
    [own], [other] = places(first, 1), places(second, 1)
    assert own[1] != other[1]
    assert (places(first, 4), places(second, 4)) == ({own}, {other})
    second.close()
    psutil.Process(own[0]).kill()
    assert own[0] not in {x[0] for x in places(first, 2)}
    first.close()


def test_work_that_kills_every_worker_is_given_up(open_tasks):
    with pytest.raises(SdcError, match="a worker died"):
        (tasks := open_tasks()).start(lambda: os._exit(1))()
    tasks.close()
