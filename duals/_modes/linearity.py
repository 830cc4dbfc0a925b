"""An interpreter that lets only linear steps through, so that a tape may transpose what remains."""

from collections.abc import Callable
from typing import Any, NoReturn

from duals._core.operations import Bilinear, Elementwise, Linear, Operation
from duals._core.tags import Tag, Tracer
from duals._core.types import Operands, Value
from duals._rules import arithmetic
from duals.errors import DualsTypeError

_AFFINE = {arithmetic.add, arithmetic.subtract, arithmetic.negative, arithmetic.positive}
_AFFINE |= {arithmetic.deg2rad, arithmetic.rad2deg}
_PRODUCTS = (arithmetic.multiply, arithmetic.chain)


class Tangent(Tracer):
    __slots__ = ()

    def __init__(self, tag: "Linearity", primal: Value) -> None:
        self.tag = tag
        self.primal = primal


class Linearity(Tag):
    """What passes is affine in the tangents. It is linear if it is also zero where they are."""

    def __init__(self, make_handle: Callable[[Any], Any], name: str) -> None:
        super().__init__(make_handle)
        self.name = name

    def refuse(self, fault: str) -> NoReturn:
        raise DualsTypeError(
            f"The JVP of {self.name} is not linear in its tangents, as reverse mode needs: it {fault}. "
            "Only add tangents, rearrange them, and multiply or divide them by values; or give a VJP "
            "with duals.registry.black_box."
        )

    def linear(self, operation: Linear, operands: Operands, params: dict[str, Any]) -> Value:
        return Tangent(self, operation(*self.primals(operands), **params))

    def bilinear(self, operation: Bilinear, operands: Operands, params: dict[str, Any]) -> Value:
        if all(map(self.owns, operands)):
            self.refuse("multiplies two tangents")
        return Tangent(self, operation(*self.primals(operands), **params))

    def elementwise(self, operation: Elementwise, operands: Operands, params: dict[str, Any]) -> Value:
        if operation in _PRODUCTS:
            if all(map(self.owns, operands)):
                self.refuse("multiplies two tangents")
        elif operation is arithmetic.divide:
            if self.owns(operands[1]):
                self.refuse("divides by a tangent")
        elif operation not in _AFFINE:
            self.general(operation, operands, params)
        return Tangent(self, operation(*self.primals(operands)))

    def general(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> NoReturn:
        self.refuse(f"passes a tangent to {operation.name}")

    def constant(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> NoReturn:
        self.refuse("looks at the value of a tangent")
