"""TensorFlow's messages, and what is asked of them most."""

from typing import Any

from steptrace.model import schemas
from steptrace.model.schemas import MessageClass
from steptrace.model.trace import Shape

Message = Any  # Of either TensorFlow's class or steptrace's: they share fields but no base type.
LiveGraph = Any  # A `tf.Graph`.


def message_class(name: str) -> MessageClass:
    return schemas.tensorflow().message(f"tensorflow.{name}")


RunMetadata = message_class("RunMetadata")
StepStats = message_class("StepStats")
NodeExecStats = message_class("NodeExecStats")
AllocatorMemoryUsed = message_class("AllocatorMemoryUsed")
CostGraphDef = message_class("CostGraphDef")
GraphDef = message_class("GraphDef")
MetaGraphDef = message_class("MetaGraphDef")
DTYPES = {each.name: each.number for each in schemas.tensorflow().pool.FindEnumTypeByName("tensorflow.DataType").values}

_DTYPE_BYTES = {
    DTYPES["DT_" + name]: size
    for size, group in (
        (1, "BOOL INT8 UINT8 QINT8 QUINT8"),
        (2, "HALF BFLOAT16 INT16 UINT16 QINT16 QUINT16"),
        (4, "FLOAT INT32 UINT32 QINT32"),
        (8, "DOUBLE INT64 UINT64 COMPLEX64"),
        (16, "COMPLEX128"),
    )
    for name in group.split()
}
REF_DTYPE_OFFSET = 100
_FLOATS = {DTYPES["DT_" + name] for name in ("HALF", "BFLOAT16", "FLOAT", "DOUBLE", "COMPLEX64", "COMPLEX128")}


def is_float(dtype: int) -> bool:
    return dtype % REF_DTYPE_OFFSET in _FLOATS


def dtype_bytes(dtype: int) -> int:
    """The size of one element; 0 for strings, handles and variants."""
    return _DTYPE_BYTES.get(dtype % REF_DTYPE_OFFSET, 0)


def shape_of(shape: Message) -> Shape:
    return None if shape.unknown_rank else tuple([dim.size for dim in shape.dim])


def convert(message: Message, target: MessageClass) -> Message:
    """The same message as an instance of `target`, the other library's class for it."""
    return target.FromString(message.SerializeToString())
