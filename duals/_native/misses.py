"""The ways in which compiled code turns out not to serve. None of them reaches the user."""


class Untraceable(Exception):
    """This call cannot be compiled faithfully. The message says why."""


class CarriesDerivative(Exception):
    """An argument is one of our numbers, so an outer transform needs to see each step."""


class Miss(Exception):
    """The program does not hold for these inputs."""


class NeedsCare(Miss):
    """A result holds a NaN, which may be a zero times infinity."""
