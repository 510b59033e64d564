import os
import signal
import time

import pytest

from nbpatch.project.processes import SECONDS_FOR_A_CHUNK, map_in_order


def slow_at_first(number):
    time.sleep(SECONDS_FOR_A_CHUNK if number == 0 else 0)
    return number, os.getpid()


def die_at_seven(number):
    if number == 7:
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def touch(path):
    time.sleep(0.01)
    path.touch()
    return path


@pytest.mark.parametrize("in_chunks", [False, True])
def test_results_keep_their_order_across_processes(in_chunks):
    results = map_in_order(slow_at_first, range(100), str, 2, in_chunks)
    numbers, processes = zip(*results, strict=True)
    assert numbers == tuple(range(100))
    assert os.getpid() not in processes


def test_a_few_items_start_no_process():
    assert {pid for _, pid in map_in_order(slow_at_first, range(1, 4), str)} == {os.getpid()}


@pytest.mark.parametrize("in_chunks", [False, True])
def test_an_item_that_kills_its_process_stops_no_other(in_chunks):
    results = list(map_in_order(die_at_seven, range(50), lambda _: "crashed", 2, in_chunks))
    assert results == [*range(7), "crashed", *range(8, 50)]


@pytest.mark.parametrize("processes", [1, 2])
def test_after_ctrl_c_all_that_was_done_is_reported(processes, tmp_path):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    reported = []
    with pytest.raises(KeyboardInterrupt):
        for path in map_in_order(touch, [tmp_path / str(n) for n in range(200)], str, processes):
            reported.append(path)
            if len(reported) == 3:
                signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)
    assert 3 <= len(reported) < 200
    assert set(reported) == set(tmp_path.iterdir())


def touch_slowly(path):
    time.sleep(SECONDS_FOR_A_CHUNK)
    return touch(path)


def test_ctrl_c_does_not_wait_for_the_rest_of_a_slow_chunk(tmp_path):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    paths = [tmp_path / str(n) for n in range(200)]
    with pytest.raises(KeyboardInterrupt):
        for _ in map_in_order(touch_slowly, paths, str, 1, in_chunks=True):
            signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)
    assert list(tmp_path.iterdir()) == paths[:1]
