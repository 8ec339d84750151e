"""What the readers of recordings share: channels of several rates, their names and their units."""

import unicodedata
from collections.abc import Iterator, Sequence

from gpusdtw.formats.base import Key, Source, listed

# As powers of ten. The Greek mu stands for the micro sign too.
PREFIXES = {
    "p": -12,
    "n": -9,
    "u": -6,
    "\N{GREEK SMALL LETTER MU}": -6,
    "m": -3,
    "c": -2,
    "": 0,
    "h": 2,
    "k": 3,
    "M": 6,
}
BASE_UNITS = (
    "V",
    "A",
    "Ohm",
    "S",
    "T",
    "W",
    "Pa",
    "bar",
    "N",
    "Hz",
    "g",
    "m",
    "s",
    "l",
    "L",
    "l/min",
    "L/min",
    "l/s",
    "L/s",
)
UNITS = {
    prefix + base: (base.lower() if base[0] == "L" else base, power)
    for base in BASE_UNITS
    for prefix, power in PREFIXES.items()
}


def by_rate(
    source: Source, names: Sequence[str | None], rates: Sequence[float]
) -> Iterator[tuple[Key, float, list[int]]]:
    """The key, the rate and the channels of each row."""
    groups: dict[float, list[int]] = {}
    for at in source.chosen(names) or range(len(names)):
        groups.setdefault(rates[at], []).append(at)
    if not groups:
        raise source.error("it has no signals.")
    rows = (f"{listed(names, channels)} at {rate:.10g} Hz" for rate, channels in groups.items())
    source.say(
        f"key: the name of the file{' and the rate' * (len(groups) > 1)}; channels: {'; '.join(rows)}"
    )
    for rate, channels in groups.items():
        yield source.key if len(groups) == 1 else f"{source.key}:{rate:.10g}Hz", rate, channels


def unit_factor(unit: str, wanted: str) -> float | None:
    """What turns values in `unit` into ones in `wanted`. None unless only their prefixes differ."""
    names = (unicodedata.normalize("NFKC", name) for name in (unit, wanted))
    (base, power), (wanted_base, wanted_power) = (UNITS.get(name, (name, 0)) for name in names)
    return 10.0 ** (power - wanted_power) if base == wanted_base else None


def header_encoding(source: Source, header: bytes) -> str:
    """The standards ask for ASCII. Devices write the micro sign in UTF-8 or in Latin-1."""
    is_utf8 = header.decode(errors="ignore").encode() == header
    return source.options.get("encoding") or ("utf-8" if is_utf8 else "latin-1")
