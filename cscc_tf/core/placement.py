"""Chooses where slides, folds and trials run: in this process, or on the cluster in `settings.cluster`."""

from collections.abc import Iterator
from contextlib import contextmanager

from cscc_tf.core.executor import Executor, current_executor, using
from cscc_tf.core.settings import Settings


@contextmanager
def open_executor(settings: Settings) -> Iterator[Executor]:
    """Yield the executor for `settings.cluster`. Nested calls reuse it, and on a worker it is local."""
    if (current := current_executor.get()) or not settings.cluster:
        yield current or Executor()
    else:
        from cscc_tf.core.cluster import open_cluster

        with open_cluster(settings) as executor, using(executor):
            yield executor
