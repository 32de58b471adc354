"""Each batch of a process pool waits for its slowest job."""

from concurrent.futures import ProcessPoolExecutor

from _edits import compute, done, left, wait


def large_job():
    compute(20 * left("large_job"))


def small_job():
    wait(8 * left("small_job"))


if __name__ == "__main__":
    with ProcessPoolExecutor(3) as pool:
        while True:
            for future in [pool.submit(job) for job in (large_job, small_job, small_job)]:
                future.result()
            done()
