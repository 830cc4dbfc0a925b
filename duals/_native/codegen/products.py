"""LLVM text for a product of matrices. `plan/products.py` has the words."""

import functools
from collections.abc import Callable

from duals._native.codegen.body import SAW_NAN, Module, in_memory
from duals._native.codegen.counting import Carried, CountingBody, Span
from duals._native.ir.affine import Loop
from duals._native.plan.products import Matrices, Product

_UNKNOWN = 2  # beside false and true


class ProductBody(CountingBody):
    """For each block, each stretch of terms and each panel: pack the panel, and run the tiles down it."""

    def __init__(self, module: Module, product: Product) -> None:
        super().__init__(module)
        self.product, self.lanes, self.vector = product, product.lanes, Loop(product.columns, 0)
        self._left, self._right, self._result = product.operands[0], product.operands[1], product.result
        self._scalar = in_memory(self._result.buffer)
        self._bits = f"i{8 * self._result.buffer.dtype.itemsize}"  # the integer of its size
        self._type, self._flags = self.wide(self._scalar), self.wide("i1")
        room = f"[{product.packs * product.depth * product.tile_columns} x {self._scalar}]"
        self._panel = self.op(f"alloca {room}, align 64", early=True)
        self._spans = self.op(f"alloca [{2 * product.block_rows} x i64]", early=True)
        self._is_left_wild = self.op("alloca i8", early=True)  # in this block and stretch
        self.each(self.part("%chunk", product.chunk_length, product.blocks), 1, self._block)

    def _either(self, condition: str, first: Callable[[], None], second: Callable[[], None]) -> None:
        labels, join = (self.name(), self.name()), self.name()
        self.lines.append(f"br i1 {condition}, label %{labels[0]}, label %{labels[1]}")
        for label, write in zip(labels, (first, second), strict=True):
            self.begin(label)
            write()
            self.lines.append(f"br label %{join}")
        self.begin(join)

    def _strips(self, span: Span, width: int, extent: int, inside: Callable[[str, int], None]) -> None:
        """`inside` gets the start and the width of each. A narrower last one has code of its own."""

        def strip(at: str) -> None:
            if extent < width or not extent % width:
                return inside(at, min(width, extent))
            is_whole = self.op(f"icmp sle i64 {at}, {extent - width}")
            self._either(is_whole, lambda: inside(at, width), lambda: inside(at, extent % width))

        self.each(span, width, strip)

    def _at(self, pointer: str, *moves: tuple[str | int, int]) -> str:
        """`pointer`, moved by each count times its step."""
        for count, step in moves:
            offset = count * step if isinstance(count, int) else self.op(f"mul nsw i64 {count}, {step}")
            if offset:
                pointer = self.op(f"getelementptr {self._scalar}, ptr {pointer}, i64 {offset}")
        return pointer

    def _corner(self, matrices: Matrices, index: list[str]) -> str:
        moves = zip(index, matrices.steps, strict=True)
        return self._at(self.base(matrices.buffer), (matrices.start, 1), *moves)

    def _masks(self, width: int) -> list[str | None]:
        """For each vector in a row of this `width`, its lanes, or None for all."""
        whole, rest = divmod(width, self.lanes)
        last = f"<{', '.join(f'i1 {int(lane < rest)}' for lane in range(self.lanes))}>"
        return [*[None] * whole, *[last] * bool(rest)]

    def _block(self, number: str) -> None:
        product, place = self.product, list[str]()
        for extent in reversed(product.grid):
            place.insert(0, self.op(f"urem i64 {number}, {extent}"))
            number = self.op(f"udiv i64 {number}, {extent}")
        *stack, down, across = place
        rows = self.part(down, product.block_rows, product.rows)
        columns = self.part(across, product.block_columns, product.columns)

        def stretch(term: str) -> None:
            self._depth = self.least(self.op(f"sub i64 {product.terms}, {term}"), product.depth)
            self._adds = self.op(f"icmp ne i64 {term}, 0") if product.terms > product.depth else None
            strips = self._corner(self._left, [*stack, "0", term])
            has_zeros = self._find_spans(strips, rows)
            self.lines.append(f"store i8 {_UNKNOWN}, ptr {self._is_left_wild}")

            def panel(column: str, width: int) -> None:
                self._source = self._corner(self._right, [*stack, term, column])
                if product.packs:
                    (self._pack if self._right.steps[-1] == 1 else self._pack_transposed)(width)
                skips = self._is_finite(has_zeros, width)
                own = self._panel_span(strips, rows, width) if product.has_tall_panels else ("0", self._depth)

                def tile(row: str, height: int) -> None:
                    start, stop = (
                        self._narrower(skips, self.op(f"load i64, ptr {place}"), end, bound)
                        for place, end, bound in zip(
                            self._span_of(row, rows), own, ("smax", "smin"), strict=True
                        )
                    )
                    left = self._corner(self._left, [*stack, row, term])
                    result = self._corner(self._result, [*stack, row, column])
                    self._tile(left, result, (start, stop), height, width)

                self._strips(rows, product.tile_rows, product.rows, tile)

            self._strips(columns, product.tile_columns, product.columns, panel)

        self.each(("0", str(product.terms)), product.depth, stretch)

    def _narrower(self, condition: str, new: str, old: str, bound: str) -> str:
        inner = self.call("i64", f"llvm.{bound}.i64", ("i64", new), ("i64", old))
        return self.op(f"select i1 {condition}, i64 {inner}, i64 {old}")

    def _span_of(self, row: str, rows: Span) -> list[str]:
        """Where the start and the stop are kept, of the terms that count in the tiles at this `row`."""
        at = self.op(f"sub i64 {row}, {rows[0]}")
        return [self.op(f"getelementptr [2 x i64], ptr {self._spans}, i64 {at}, i64 {end}") for end in (0, 1)]

    def _find_spans(self, left: str, rows: Span) -> str:
        """Triangles, bands and a Jacobian's directions have zeros at the ends of rows. Are there any here?"""
        product = self.product

        def strip(row: str, carried: Carried) -> Carried:
            numbers = (self.op(f"add i64 {row}, {at}") for at in range(product.tile_rows))
            inside = (self.least(number, product.rows - 1) for number in numbers)
            starts = [self._at(left, (number, self._left.steps[-2])) for number in inside]
            span, is_short = self._between_zeros(starts, self._left.steps[-1])
            for value, place in zip(span, self._span_of(row, rows), strict=True):
                self.lines.append(f"store i64 {value}, ptr {place}")
            return [("i1", self.op(f"or i1 {carried[0][1]}, {is_short}"))]

        return self.loop(*rows, product.tile_rows, [("i1", "false")], strip)[0][1]

    def _panel_span(self, left: str, rows: Span, width: int) -> Span:
        """Likewise for the panel. The first one with such zeros finds out whether `left` is finite."""
        columns = [self._at(self._panel, (at, 1)) for at in range(width)]
        (start, stop), is_short = self._between_zeros(columns, self.product.tile_columns)
        state = self._is_left_wild

        def look() -> None:
            is_wild = self._is_wild(
                left, list(zip(self._left.steps[-2:], (rows, ("0", self._depth)), strict=True))
            )
            self.lines.append(f"store i8 {self.op(f'zext i1 {is_wild} to i8')}, ptr {state}")

        is_unknown = self.op(f"icmp eq i8 {self.op(f'load i8, ptr {state}')}, {_UNKNOWN}")
        self._either(self.op(f"and i1 {is_short}, {is_unknown}"), look, lambda: None)
        skips = self.op(f"icmp eq i8 {self.op(f'load i8, ptr {state}')}, 0")
        return self._narrower(skips, start, "0", "smax"), self._narrower(skips, stop, self._depth, "smin")

    def _is_wild(self, corner: str, axes: list[tuple[int, Span]]) -> str:
        """Whether some entry is not finite. Each of the `axes` has its step, and the longest goes first."""
        if not axes:
            value = self.op(f"load {self._scalar}, ptr {corner}, align 1")
            return self.op(f"fcmp uno {self._scalar} {self.op(f'fsub {self._scalar} {value}, {value}')}, 0.0")
        *inner, (step, span) = sorted(axes)

        def trip(at: str, carried: Carried) -> Carried:
            return [
                (
                    "i1",
                    self.op(f"or i1 {carried[0][1]}, {self._is_wild(self._at(corner, (at, step)), inner)}"),
                )
            ]

        return self.loop(*span, 1, [("i1", "false")], trip)[0][1]

    def _between_zeros(self, lines: list[str], stride: int) -> tuple[Span, str]:
        """The terms outside which all `lines` are zero, at least one, and whether that leaves any out."""
        last = self.op(f"sub i64 {self._depth}, 1")
        start = self._past_zeros(lines, stride, ("0", last), 1)
        stop = self.op(f"add i64 {self._past_zeros(lines, stride, (last, start), -1)}, 1")
        return (start, stop), self.op(f"icmp slt i64 {self.op(f'sub i64 {stop}, {start}')}, {self._depth}")

    def _past_zeros(self, lines: list[str], stride: int, ends: tuple[str, str], step: int) -> str:
        """From one of the `ends`, the first term at which some line is not zero, or else the other end."""
        start, last = ends
        before, top, after, following = self.label, self.name(), self.name(), "%" + self.name()
        self.lines.append(f"br label %{top}")
        self.begin(top)
        term = self.op(f"phi i64 [{start}, %{before}], [{following}, %{top}]")
        bits, union = self._bits, "0"
        for line in lines:
            entry = self.op(f"load {bits}, ptr {self._at(line, (term, stride))}, align 1")
            union = self.op(f"or {bits} {union}, {entry}")
        is_zero = self.op(f"icmp eq {bits} {self.op(f'shl {bits} {union}, 1')}, 0")
        goes_on = self.op(f"and i1 {is_zero}, {self.op(f'icmp ne i64 {term}, {last}')}")
        self.lines.append(f"{following} = add i64 {term}, {step}")
        self.lines.append(f"br i1 {goes_on}, label %{top}, label %{after}")
        self.begin(after)
        return term

    def _is_finite(self, matters: str, width: int) -> str:
        """Whether that `matters`, and the panel is finite. Only then does a zero add nothing."""

        def row(term: str, carried: Carried) -> Carried:
            found = carried[0][1]
            for vector in self._panel_row(term, width):
                nothing = self.op(f"fsub {self._type} {vector}, {vector}")
                found = self.op(f"or {bits} {found}, {self.op(f'bitcast {self._type} {nothing} to {bits}')}")
            return [(bits, found)]

        bits = self.wide(self._bits)
        stop = self.op(f"select i1 {matters}, i64 {self._depth}, i64 1")
        ((_, found),) = self.loop("0", stop, 1, [(bits, "zeroinitializer")], row)
        is_wild = self._has_nan([self.op(f"bitcast {bits} {found} to {self._type}")], self.lanes)
        return self.op(f"select i1 {is_wild}, i1 false, i1 {matters}")

    def _panel_row(self, term: str, width: int) -> list[str]:
        if not self.product.packs:
            return self._source_row(term, width)
        packed, starts = self._in_panel(term), range(0, width, self.lanes)
        return [self.load_lanes(self._at(packed, (at, 1)), self._scalar, None) for at in starts]

    def _source_row(self, term: str, width: int) -> list[str]:
        row, masks = self._at(self._source, (term, self._right.steps[-2])), enumerate(self._masks(width))
        return [self.load_lanes(self._at(row, (at, self.lanes)), self._scalar, mask) for at, mask in masks]

    def _in_panel(self, term: str, *moves: tuple[str | int, int]) -> str:
        return self._at(self._panel, (term, self.product.tile_columns), *moves)

    def _pack(self, width: int) -> None:
        def row(term: str) -> None:
            packed = self._in_panel(term)
            for at, value in enumerate(self._source_row(term, width)):
                self.store_lanes(self._at(packed, (at, self.lanes)), self._scalar, value, None, self.lanes)

        self.each(("0", self._depth), 1, row)

    def _pack_transposed(self, width: int) -> None:
        """A square at a time. Interleaving its two halves log₂ times transposes it."""
        lanes, half = self.lanes, self.lanes // 2
        picks = [lane + side for lane in range(lanes) for side in (0, lanes)]

        def square(column: str, term: str) -> None:
            mask = None
            if self.product.terms % lanes:
                left = self.splat(self.op(f"sub i64 {self._depth}, {term}"), "i64")
                mask = self.op(f"icmp slt {self.wide('i64')} {self.ramp(1)}, {left}")
            vectors = []
            for lane in range(lanes):
                at = self.op(f"add nsw i64 {column}, {lane}")
                at = self.least(at, width - 1) if width % lanes else at
                address = self._at(self._source, (term, 1), (at, self._right.steps[-1]))
                vectors.append(self.load_lanes(address, self._scalar, mask))
            for _ in range(half.bit_length()):
                vectors = [
                    self.shuffle(lanes, self._scalar, part, *pair)
                    for pair in zip(vectors[:half], vectors[half:], strict=True)
                    for part in (picks[:lanes], picks[lanes:])
                ]
            corner = self._in_panel(term, (column, 1))
            for row, value in enumerate(vectors):
                address = self._at(corner, (row, self.product.tile_columns))
                self.store_lanes(address, self._scalar, value, None, lanes)

        def squares(column: str) -> None:
            self.each(("0", self._depth), lanes, functools.partial(square, column))

        self.each(("0", str(width)), lanes, squares)

    def _tile(self, left: str, result: str, terms: Span, height: int, width: int) -> None:
        """A careful product is plain too, until a tile shows a NaN. It then does those rows again."""
        for address in self._places(result, height, width):
            self.call("void", "llvm.prefetch.p0", ("ptr", address), *[("i32", hint) for hint in "131"])
        totals = self._totals(left, terms, height, width, is_careful=False)
        if not self.product.is_careful:
            return self._put(totals, result, width)

        def again(row: str) -> None:
            own = self._at(left, (row, self._left.steps[-2]))
            totals = self._totals(own, terms, 1, width, is_careful=True)
            self._put(totals, self._at(result, (row, self._result.steps[-2])), width)

        self._either(
            self._has_nan(totals, width),
            lambda: self.each(("0", str(height)), 1, again),
            lambda: self._put(totals, result, width),
        )

    def _places(self, corner: str, height: int, width: int) -> list[str]:
        step, starts = self._result.steps[-2], range(0, width, self.lanes)
        return [self._at(corner, (row * step + at, 1)) for row in range(height) for at in starts]

    def _totals(self, left: str, terms: Span, height: int, width: int, is_careful: bool) -> list[str]:
        """The vectors of a tile, row by row."""
        type, function = self._type, f"llvm.fmuladd.{self.suffix(self._scalar, True)}"

        def add(term: str, totals: Carried) -> Carried:
            vectors, column = self._panel_row(term, width), self._at(left, (term, self._left.steps[-1]))
            new: Carried = []
            for row in range(height):
                address = self._at(column, (row, self._left.steps[-2]))
                factor = self.splat(self.op(f"load {self._scalar}, ptr {address}, align 1"), self._scalar)
                for vector in vectors:
                    old = totals[len(new)]
                    total = self.call(type, function, (type, factor), (type, vector), old)
                    for x in (factor, vector) if is_careful else ():
                        is_zero = self.op(f"fcmp oeq {type} {x}, zeroinitializer")
                        total = self.op(f"select {self._flags} {is_zero}, {type} {old[1]}, {type} {total}")
                    new.append((type, total))
            return new

        zeros = [(type, "zeroinitializer")] * (height * len(self._masks(width)))
        return [total for _, total in self.loop(*terms, 1, zeros, add)]

    def _put(self, totals: list[str], corner: str, width: int) -> None:
        """The first stretch of terms sets the result, and the others add to it."""
        masks = self._masks(width)
        height = len(totals) // len(masks)

        def put(adds: bool) -> None:
            values = list(totals)
            for at, address in enumerate(self._places(corner, height, width)):
                mask = masks[at % len(masks)]
                if adds:
                    old = self.load_lanes(address, self._scalar, mask)
                    values[at] = self.op(f"fadd {self._type} {old}, {values[at]}")
                self.store_lanes(address, self._scalar, values[at], mask, self.lanes)
            if self.module.watches and self._result.buffer.is_result:
                self.raise_flag(SAW_NAN, self._has_nan(values, width))

        if self._adds is None:
            return put(False)
        self._either(self._adds, lambda: put(True), lambda: put(False))

    def _has_nan(self, values: list[str], width: int) -> str:
        masks, found = self._masks(width), "zeroinitializer"
        for at, value in enumerate(values):
            nans = self.op(f"fcmp uno {self._type} {value}, {value}")
            if mask := masks[at % len(masks)]:
                nans = self.op(f"and {self._flags} {nans}, {mask}")
            found = self.op(f"or {self._flags} {found}, {nans}")
        return self.call("i1", f"llvm.vector.reduce.or.v{self.lanes}i1", (self._flags, found))
