"""With default-max-batch-size=32, and a global pool of 40 threads."""

import os

import numpy as np
from harness import AFFINE, ROWS, Model, parameters, refuses, threads


def case_default_max_batch_size(m: Model) -> None:
    m.write(AFFINE)
    config = m.load()
    assert (config.max_batch_size, config.HasField("dynamic_batching")) == (32, False), config
    m.agrees({"x": np.tile(ROWS, (2, 1))})
    refuses("must be <= 32", m.infer, {"x": np.tile(ROWS, (11, 1))})
    assert m.load("dynamic_batching {}").max_batch_size == 32
    assert m.load("max_batch_size: 2").max_batch_size == 2


def case_the_global_pool_overrides_a_models_threads(m: Model) -> None:
    m.write(AFFINE)
    m.load(parameters(intra_op_thread_count=500))
    assert 40 <= threads() < 500, threads()
    m.agrees({"x": ROWS})


def case_only_the_pools_threads_do_not_preempt(m: Model) -> None:
    m.write(AFFINE)
    m.load(instances=50)
    assert 39 <= threads(os.SCHED_BATCH) < 45, threads(os.SCHED_BATCH)
