"""Names a file by its first bytes, where they are not of the format that it would be read as."""

import gzip
import re
import zipfile
from collections.abc import Collection

from gpusdtw.formats.base import Source

HEAD_BYTES = 1 << 14
SAVE_AGAIN = "Save it as CSV, Parquet or .npy."
UNPACK = "Unpack it first."
FAST5 = "Convert it with `pod5 convert fast5` or `slow5tools f2s`."

# How each begins, what it is, and the --format that reads it.
READABLE = [
    (rb"PAR1[\0-\x1f]", "a Parquet file", "parquet"),
    (rb"\x93NUMPY", "a NumPy file", "npy"),
    (rb"MATLAB 5\.0 MAT-file", "a MAT file", "mat"),
    (rb"(RIFF|RIFX|RF64)....WAVE", "a WAV file", "audio"),
    (rb"fLaC[\0\x80]", "a FLAC file", "audio"),
    (rb"OggS\0|FORM....AIF[FC]", "an audio file", "audio"),
    (rb"0 {7}[^\n]{160}\d\d\.\d\d\.\d{4}[.:]|\xffBIOSEMI", "an EDF or BDF file", "edf"),
    (rb"\x8bPOD\r\n", "a POD5 file", "pod5"),
    (rb"BLOW5\x01|#slow5_version", "a SLOW5 or BLOW5 file", "slow5"),
]

# Likewise, with what to do about one that no format reads.
UNREADABLE = [
    (rb"MATLAB 7\.3 MAT-file", "a MAT file of version 7.3", "Save it again with save -v7."),
    (
        rb"# Created by Octave|Octave-1-",
        "a file in Octave's own format",
        "Save it again with save -v7.",
    ),
    (
        rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n\x1a\n",
        "an HDF5 file",
        "Read it with h5py, and pass the arrays to load.",
    ),
    (rb"CDF[\1\2\5]", "a netCDF file", SAVE_AGAIN),
    (
        rb"\xd0\xcf\x11\xe0",
        "an .xls workbook, or an Office file with a password",
        "Save it as .xlsx, without a password.",
    ),
    (rb"ARROW1\0|FEA1\0", "an Arrow or Feather file", SAVE_AGAIN),
    (rb"SQLite format 3\0", "an SQLite database", SAVE_AGAIN),
    (rb"TDSm.\0", "a TDMS file", SAVE_AGAIN),
    (rb"\x80[\4\5]\x95", "a Python pickle", SAVE_AGAIN),
    (rb"%PDF-\d", "a PDF document", SAVE_AGAIN),
    (rb"\x89PNG\r\n|\xff\xd8\xff[\xe0\xe1]", "an image", SAVE_AGAIN),
    (rb"\x1f\x8b\x08", "compressed with gzip", "Unpack it, or end the name of a text file in .gz."),
    (rb"BZh\d1AY&SY", "compressed with bzip2", UNPACK),
    (rb"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (rb"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \0]", "an archive", UNPACK),
]
CONTROLS = re.compile(rb"[\0-\x08\x0e-\x19\x1c-\x1e]+")


def is_binary(head: bytes) -> bool:
    """Text in UTF-16 is not, and nor is text that a crash has left a run of NULs in."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        return False
    for low, high in ((head[::2], head[1::2]), (head[1::2], head[::2])):
        if high.count(0) > 0.9 * len(high) and not CONTROLS.search(low):
            return False
    runs = len(CONTROLS.findall(head))
    return runs > max(2, len(head) / 100) or bool(CONTROLS.search(head.partition(b"\n")[0]))


def zip_contents(source: Source) -> tuple[str, str | None]:
    if not zipfile.is_zipfile(source.path):
        return "a ZIP archive that is damaged or cut off", None
    with zipfile.ZipFile(source.path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return "an Excel workbook", "xlsx"
    if all(name.endswith(".npy") for name in names):
        return "a NumPy archive", "npz"
    if "content.xml" in names or "xl/workbook.bin" in names:
        return "an .ods or .xlsb workbook, which cannot be read. Save it as .xlsx", None
    return "a ZIP archive. Unpack it first", None


def check_signature(source: Source, name: str, text_formats: Collection[str]) -> None:
    """Refuses a file that the format with this name must not be tried on."""
    with (gzip.open if source.path.suffix.lower() == ".gz" else open)(source.path, "rb") as file:
        head = file.read(HEAD_BYTES)
    for pattern, what, advice in UNREADABLE:
        if re.match(pattern, head, re.S):
            if "HDF5" in what and source.path.suffix.lower() == ".fast5":
                what, advice = "a FAST5 file, which is HDF5", FAST5
            raise source.error(f"it is {what}, and cannot be read. {advice}")
    found: list[tuple[str, str | None]] = [
        (what, reader) for pattern, what, reader in READABLE if re.match(pattern, head, re.S)
    ]
    if head.startswith(b"PK\3\4"):
        found = [zip_contents(source)]
    for what, reader in found:
        if reader != name:
            raise source.error(
                f"it is {what}." + f" Pass --format {reader}." * (reader is not None)
            )
    if name in ("csv", "ucr") and re.search(
        rb"(?im)^(\xef\xbb\xbf)?@(relation|problemname)\s", head
    ):
        raise source.error(
            "it has the header of an ARFF, TSF or .ts file. Pass --format arff, tsf or ts."
        )
    if name in text_formats and not source.options.get("encoding") and is_binary(head):
        is_signal_file = source.path.suffix.lower() == ".dat"
        raise source.error(
            "it is not text, but of an unknown binary format. "
            + "If it holds a WFDB record's samples, name the record's .hea file. " * is_signal_file
            + "Name its format with --format, or save it as CSV, Parquet or .npy."
        )
