"""Storage for paths like gs://, s3:// and hdfs://, through `tf.io.gfile`."""

import contextlib
from typing import IO, Iterator, List

from steptrace.hooks.runtime.compat import tf
from steptrace.store.storage import Storage


@contextlib.contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise (FileNotFoundError if isinstance(error, tf.errors.NotFoundError) else OSError)(error.message) from None


class GFileStorage(Storage):
    @contextlib.contextmanager
    def open(self, path: str, mode: str) -> Iterator[IO[bytes]]:
        with _os_errors(), tf.io.gfile.GFile(path, mode) as file:
            yield file

    @_os_errors()
    def move(self, source: str, target: str) -> None:
        tf.io.gfile.rename(source, target, overwrite=True)

    @_os_errors()
    def remove(self, path: str) -> None:
        tf.io.gfile.remove(path)

    @_os_errors()
    def remove_folder(self, path: str) -> None:
        if not self.names(path):
            tf.io.gfile.rmtree(path)

    @_os_errors()
    def make_folder(self, path: str) -> None:
        tf.io.gfile.makedirs(path)

    @_os_errors()
    def exists(self, path: str) -> bool:
        return bool(tf.io.gfile.exists(path))

    @_os_errors()
    def size(self, path: str) -> int:
        return int(tf.io.gfile.stat(path).length)

    @_os_errors()
    def names(self, folder: str) -> List[str]:
        return [name.rstrip("/") for name in tf.io.gfile.listdir(folder)]


def storage_for(path: str) -> Storage:
    return GFileStorage() if "://" in path else Storage()
