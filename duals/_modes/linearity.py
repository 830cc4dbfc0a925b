"""An interpreter that lets only linear steps through, so that a tape may transpose what remains."""

from typing import NoReturn

from duals._core.operations import Bilinear, Elementwise, Operation
from duals._core.tags import MakeHandle, Tag, Tracer
from duals._core.types import Operands, Params, Shaped
from duals.errors import DualsTypeError


class Tangent(Tracer):
    __slots__ = ()

    def __init__(self, tag: "Linearity", primal: Shaped) -> None:
        self.tag = tag
        self.primal = primal


class Linearity(Tag):
    """What passes is affine in the tangents. It is linear if it is also zero where they are."""

    def __init__(self, make_handle: MakeHandle, name: str) -> None:
        super().__init__(make_handle)
        self.name = name

    def refuse(self, fault: str) -> NoReturn:
        raise DualsTypeError(
            f"The JVP of {self.name} is not linear in its tangents, as reverse mode needs: it {fault}. "
            "Only add tangents, rearrange them, and multiply or divide them by values; or give a VJP "
            "with duals.registry.black_box."
        )

    def linear(self, operation: Operation, operands: Operands, params: Params) -> Tangent:
        return Tangent(self, operation(*self.primals(operands), **params))

    def bilinear(self, operation: Bilinear | Elementwise, operands: Operands, params: Params) -> Tangent:
        if all(map(self.owns, operands)):
            self.refuse("multiplies two tangents")
        return self.linear(operation, operands, params)

    def elementwise(self, operation: Elementwise, operands: Operands, params: Params) -> Tangent:
        if operation.linear is None:
            self.general(operation, operands, params)
        if operation.linear == "in the first" and self.owns(operands[1]):
            self.refuse("divides by a tangent")
        return (self.bilinear if operation.linear == "in each" else self.linear)(operation, operands, params)

    def general(self, operation: Operation, operands: Operands, params: Params) -> NoReturn:
        self.refuse(f"passes a tangent to {operation.name}")

    def constant(self, operation: Operation, operands: Operands, params: Params) -> NoReturn:
        self.refuse("looks at the value of a tangent")
