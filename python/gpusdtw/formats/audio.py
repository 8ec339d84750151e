"""WAV, RF64 and FLAC. A recorder that streams, or that loses power, leaves a wrong length in them."""

import mmap
import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusdtw.extras import require
from gpusdtw.formats.base import Series, Source, without_extra_axis
from gpusdtw.formats.recordings import by_rate

BLOCK_FRAMES = 1 << 16
UNKNOWN_FRAMES = (1 << 63) - 1

# What may follow the samples. The last two are tags that players append outside of any chunk.
LATER_CHUNK = re.compile(rb"LIST|[iI][dD]3 |cue |smpl|bext|iXML|_PMX|JUNK|PEAK|guan|ID3[\2-\4]|TAG")
LATER_CHUNK_BYTES = 1 << 20

# Where the ds64 chunk of an RF64 file has the size of the samples.
RF64_SIZE_AT = 28

# A program that streams a plain WAV file writes about the largest size, signed or not.
STREAMED_SIZES = (range(0x7FFF0000, 0x80010000), range(0xFFFF0000, 1 << 32))


class Wave:
    """Where the header of a RIFF file says that the samples are."""

    def __init__(self, content: mmap.mmap) -> None:
        self.content, self.is_rf64 = content, content[:4] == b"RF64"
        self.size_field = struct.Struct(">I" if content[:4] == b"RIFX" else "<I")
        at = 12
        while at + 8 <= len(content) and content[at : at + 4] != b"data":
            at = self.next_chunk(at)
        self.start = at + 8

    def next_chunk(self, at: int) -> int:
        size: int = self.size_field.unpack_from(self.content, at + 4)[0]
        return at + 8 + size + size % 2

    def has_no_samples_from(self, at: int) -> bool:
        """Whether only chunks, tags and padding follow."""
        while re.fullmatch(rb"[ -~]{4}.{4}", self.content[at : at + 8], re.S):
            if self.next_chunk(at) > len(self.content) + 1:
                break
            at = self.next_chunk(at)
        rest = self.content[at : at + LATER_CHUNK_BYTES]
        if rest.startswith(b"TAG"):
            return len(rest) == 128
        is_padding = len(rest) < LATER_CHUNK_BYTES and not any(rest)
        return is_padding or bool(re.match(rb"ID3[\2-\4]\0", rest))

    def end_of_samples(self) -> int:
        first = max(self.start, len(self.content) - LATER_CHUNK_BYTES)
        ends = (found.start() for found in LATER_CHUNK.finditer(self.content, first))
        return next(filter(self.has_no_samples_from, ends), len(self.content))

    def repair(self, source: Source) -> bool:
        """Fills in a size that was never written, and returns whether it did. Refuses a wrong one."""
        field, at = (
            (struct.Struct("<Q"), RF64_SIZE_AT)
            if self.is_rf64
            else (self.size_field, self.start - 4)
        )
        (size,) = field.unpack_from(self.content, at)
        largest, present = (1 << 8 * field.size) - 1, len(self.content) - self.start
        if size in (0, largest) and (found := self.end_of_samples() - self.start) < largest:
            field.pack_into(self.content, at, found)
            return True

        if self.is_rf64 or not any(size in sizes for sizes in STREAMED_SIZES):
            source.check_cut(present, size, "bytes of samples")
        ends = (self.start + size, self.start + size + size % 2)
        if not any(map(self.has_no_samples_from, ends)):
            raise source.error(
                f"its header gives {size:,} bytes of samples, but {present:,} follow. If they are all "
                "samples, write it again, as sox --ignore-length does."
            )
        return False


def open_sound(source: Source) -> Any:
    class Stream(require("soundfile", "audio").SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Otherwise each read ends with a seek, which fails in a FLAC file of unknown length."""
            return False

    with open(source.path, "rb") as file:
        if re.match(rb"(RIFF|RIFX|RF64)....WAVE", file.read(12), re.S):
            wave = Wave(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            if wave.start <= len(wave.content) and wave.repair(source):
                return Stream(wave.content)
    return Stream(source.path)


def blocks(file: Any, dtype: str) -> Iterator[Any]:
    while len(block := file.read(BLOCK_FRAMES, dtype, always_2d=True)):
        yield block.T


def count_frames(source: Source) -> int:
    with open_sound(source) as file:
        return sum(block.shape[1] for block in blocks(file, "int16"))


def read_audio(source: Source) -> Iterator[Series]:
    """Full scale is 1."""
    with open_sound(source) as file:
        ((key, rate, channels),) = by_rate(
            source, [None] * file.channels, [file.samplerate] * file.channels
        )
        length = count_frames(source) if file.frames == UNKNOWN_FRAMES else file.frames
        if length == 0:
            raise source.error("it has no samples.")
        source.check_size(len(channels), length)
        dtype = "float64" if file.subtype in ("PCM_32", "DOUBLE") else "float32"
        samples, done = np.empty((len(channels), length), dtype), 0
        for block in blocks(file, dtype):
            samples[:, done : done + block.shape[1]] = block[channels]
            done += block.shape[1]
    if done < length:
        raise source.error(
            f"it is cut off: it has {done:,} of its {length:,} frames. Copy it again."
        )
    yield Series(key, without_extra_axis(samples), rate)
