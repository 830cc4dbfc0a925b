"""LLVM text for a loop that counts, with the variables that it carries."""

from collections.abc import Callable

from duals._native.codegen.body import Body

Carried = list[tuple[str, str]]  # the type and value of each variable that a loop carries
Span = tuple[str, str]  # a start and a stop


class CountingBody(Body):
    def least(self, value: str, bound: int) -> str:
        return self.call("i64", "llvm.smin.i64", ("i64", value), ("i64", str(bound)))

    def part(self, number: str, length: int, extent: int) -> Span:
        """The start and stop of one of the parts of this `length` that `extent` is cut into."""
        if length >= extent:
            return "0", str(extent)
        start = self.op(f"mul i64 {number}, {length}")
        return start, self.least(self.op(f"add i64 {start}, {length}"), extent)

    def each(self, span: Span, step: int, inside: Callable[[str], None]) -> None:
        def trip(counter: str, _: Carried) -> Carried:
            inside(counter)
            return []

        self.loop(*span, step, [], trip)

    def loop(
        self, start: str, stop: str, step: int, carried: Carried, inside: Callable[[str, Carried], Carried]
    ) -> Carried:
        """A loop that runs at least once."""
        before, top, after, known = self.label, self.name(), self.name(), dict(self.values)
        self.lines.append(f"br label %{top}")
        self.begin(top)
        at, names = len(self.lines), ["%" + self.name() for _ in range(len(carried) + 1)]
        results = inside(names[0], [(type, name) for (type, _), name in zip(carried, names[1:], strict=True)])
        following = self.op(f"add nsw i64 {names[0]}, {step}")
        goes_on = self.op(f"icmp slt i64 {following}, {stop}")
        self.lines.append(f"br i1 {goes_on}, label %{top}, label %{after}")
        variables = zip(names, [("i64", start), *carried], [("i64", following), *results], strict=True)
        self.lines[at:at] = [
            f"{name} = phi {type} [{first}, %{before}], [{later}, %{self.label}]"
            for name, (type, first), (_, later) in variables
        ]
        self.begin(after)
        self.values = known
        return results
