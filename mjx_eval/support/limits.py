"""How much one input may ask for. Each limit is well above real use."""

from mjx_eval.support.errors import InputError

MOST_HOURS = 2  # of one clip
MOST_BYTES = 2 * 2**30  # of one file, unpacked
MOST_TEXT_BYTES = 2**30  # text takes several times its size to parse
MOST_PICKLE_STEPS = 20_000_000  # about one for each number that is not in an array
RATE_RANGE = (1, 2000)  # Hz


def check_size(size: int, what: object, most: int | None = None) -> None:
    """Call this before allocating `size` bytes."""
    most = most or MOST_BYTES
    if size > most:
        raise InputError(
            f"{what} unpacks to more than the limit of {most / 2**30:g} GiB;"
            " split it into smaller files"
        )


def check_duration(frames: int, fps: float) -> None:
    hours = (frames - 1) / fps / 3600
    if hours > MOST_HOURS:
        raise InputError(
            f"lasts {hours:.3g} hours at {fps:g} Hz, past the limit of {MOST_HOURS} hours a clip;"
            " cut it into shorter clips"
        )


def checked_rate(fps: float, what: str) -> float:
    low, high = RATE_RANGE
    if not low <= fps <= high:
        raise InputError(f"{what} is {fps:g}; give frames per second, from {low} to {high}")
    return float(fps)


class Allowance:
    """What is left of one file's limit while it is unpacked piece by piece."""

    def __init__(self, path: object) -> None:
        self._path, self._spent = path, 0

    @property
    def left(self) -> int:
        return MOST_BYTES - self._spent

    def spend(self, size: int) -> None:
        if size < 0:
            raise ValueError("a size is negative")
        check_size(self._spent + size, self._path)
        self._spent += size
