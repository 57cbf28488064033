"""Handing a named tuple of arrays from kernel to kernel as one pointer.

numba passes a tuple by value, at seven words for each array. With dozens of arrays that costs more than small
kernels do, both to compile and to run.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class BorrowedType(types.Type):
    def __init__(self, owner: Any) -> None:
        self.owner = owner
        super().__init__(f"Borrowed({owner})")

    @property
    def key(self) -> Any:
        return self.owner

    @property
    def mangling_args(self) -> Any:
        return "Borrowed", (self.owner,)

    def field(self, name: str) -> Any:
        kind = self.owner[self.owner.fields.index(name)]
        return BorrowedType(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(BorrowedType)
class _BorrowedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, manager.lookup(kind.owner).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = BorrowedType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return kind.field(name) if name in kind.owner.fields else None


@lower_getattr_generic(BorrowedType)
def _read_field(context: Any, builder: Any, kind: Any, pointer: Any, name: str) -> Any:
    address, field = cgutils.gep_inbounds(builder, pointer, 0, kind.owner.fields.index(name)), kind.field(name)
    return (
        address
        if isinstance(field, BorrowedType)
        else impl_ret_borrowed(context, builder, field, builder.load(address))
    )


@intrinsic
def borrow(_: Any, owner: Any) -> Any:
    """Stand in for a kernel's own argument, until that kernel returns. Fields are read from memory at each use."""
    return BorrowedType(owner)(owner), lambda context, builder, _, values: cgutils.alloca_once_value(builder, values[0])
