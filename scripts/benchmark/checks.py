"""A figure counts only if the work behind it was really done."""


class MeasurementError(Exception):
    pass


def require(holds: object, problem: str) -> None:
    if not holds:
        raise MeasurementError(problem)


def require_equal(what: str, found: object, expected: object) -> None:
    require(found == expected, f"{what}: {found}, where {expected} was expected")
