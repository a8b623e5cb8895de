"""Storage for paths like gs://, s3:// and hdfs://, through `tf.io.gfile`."""

from typing import Any, List

from steptrace.formats.storage import Storage
from steptrace.hooks.compat import tf


class GFileStorage(Storage):
    def open(self, path: str, mode: str) -> Any:
        return tf.io.gfile.GFile(path, mode)

    def move(self, source: str, target: str) -> None:
        tf.io.gfile.rename(source, target, overwrite=True)

    def remove(self, path: str) -> None:
        tf.io.gfile.remove(path)

    def remove_folder(self, path: str) -> None:
        if not self.names(path):
            tf.io.gfile.rmtree(path)

    def make_folder(self, path: str) -> None:
        tf.io.gfile.makedirs(path)

    def exists(self, path: str) -> bool:
        return bool(tf.io.gfile.exists(path))

    def size(self, path: str) -> int:
        return int(tf.io.gfile.stat(path).length)

    def names(self, folder: str) -> List[str]:
        return [name.rstrip("/") for name in tf.io.gfile.listdir(folder)]


def storage_for(path: str) -> Storage:
    return GFileStorage() if "://" in path else Storage()
