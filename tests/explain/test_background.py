import threading

from monitor.background import NewestOnly


def test_a_slow_or_failing_job_blocks_nobody_and_only_the_newest_follows(caplog):
    worker, ran = NewestOnly(), []
    started, release, finished = (threading.Event() for _ in range(3))

    def slow_then_failing():
        started.set()
        release.wait(30)
        raise RuntimeError("no luck")

    worker.submit(slow_then_failing)
    assert started.wait(30)
    worker.submit(lambda: ran.append("stale"))
    worker.submit(lambda: (ran.append("newest"), finished.set()))
    release.set()
    assert finished.wait(30)
    worker.close()
    assert ran == ["newest"]
    assert "no luck" in caplog.text
