from itertools import accumulate

import torch

from sdc.tasks.core import threads


def test_threads_give_way_to_other_programs_and_come_back(monkeypatch):
    """Each look gives the seconds that passed, those that four cores were busy, and our own."""
    looks = [(0, 0, 0), (1, 1.1, 0), (1, 4, 3), (1, 4, 0.4), (1, 1.1, 1)]
    usage = accumulate(looks, lambda x, y: tuple(map(sum, zip(x, y, strict=True))))
    counts = []
    monkeypatch.setattr(threads, "_usage", lambda: next(usage))
    monkeypatch.setattr(threads, "_own_cores", lambda: [0, 1, 2, 3])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    with threads.sharing_cores() as cores:
        for _ in range(3):
            cores.adjust()
    assert counts == [3, 3, 1, 4, 4]
