import io
import random
from pathlib import Path

import pytest
import zstandard
from harness import Recording, assert_refused

from truthprof.errors import TruthprofError
from truthprof.formats.loading import load
from truthprof.formats.tprof.blocks import read_blocks
from truthprof.formats.tprof.schema import HEADER, MAGIC
from truthprof.formats.tprof.writer import Writer

VERSION_1 = Path(__file__).parent / "recordings/version-1.tprof"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.py"], "missing.py: No such file"),
        (["--", "no-such-command"], "no-such-command: No such file"),
        (["--", "./notes.txt"], "Permission denied"),
        (["--", "true"], "started no Python process"),
        (["-o", "nowhere/out.tprof", "app.py"], "cannot write nowhere/out.tprof"),
        (["-o", ".", "app.py"], "not a recording"),
        (["--rate", "0", "app.py"], "--rate"),
        (["--rate", "1e9", "app.py"], "--rate"),
        (["--duration", "-1", "app.py"], "--duration"),
        ([], "Missing argument"),
    ],
)
def test_a_run_that_cannot_start(lab, arguments, cause):
    lab.write("print('ran')")
    lab.write("", "notes.txt")
    done = lab.truthprof("run", *arguments)
    assert_refused(done, cause)
    assert done.stdout == ""
    assert not list(lab.folder.glob("*.tprof"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Some notes\n", "not a truthprof recording"),
        (zstandard.compress(b"x" * 99), "not a truthprof recording"),
        (MAGIC, "truncated"),
        (HEADER.pack(MAGIC, 2, HEADER.size), "format version 2.*upgrade"),
        (HEADER.pack(MAGIC, 1, HEADER.size), "holds no samples"),
    ],
)
@pytest.mark.parametrize("command", ["report", "export"])
def test_a_file_that_is_no_recording(lab, command, content, cause):
    lab.out.write_bytes(content)
    assert_refused(lab.truthprof(command, lab.out), cause)


def test_paths_that_cannot_be_used(lab):
    assert_refused(lab.truthprof("report", "missing.tprof"), "missing.tprof: No such file")
    assert_refused(lab.truthprof("report", "."), "Is a directory")
    assert_refused(lab.truthprof("report", lab.write("import json\nsize = 1000\n")), "record it with `truthprof run")
    assert_refused(lab.truthprof("export", VERSION_1, "-o", "nowhere/out.txt"), "cannot write")
    assert_refused(lab.truthprof("export", VERSION_1, "-o", "/dev/full"), "No space left")


def test_a_truncated_recording_is_refused_and_can_be_salvaged(lab):
    lab.out.write_bytes(VERSION_1.read_bytes()[:-10])
    assert_refused(lab.truthprof("report", lab.out), "truncated.*--salvage")
    salvaged = Recording(lab.out).report("--salvage")
    assert 0 < salvaged["total"] <= Recording(VERSION_1).report()["total"]
    assert not salvaged["trust"]["complete"]


def test_no_cut_or_flipped_byte_goes_unnoticed(lab):
    whole, chance = VERSION_1.read_bytes(), random.Random(1)
    truth = load(VERSION_1).total("wall")
    for place in [*range(HEADER.size + 12), *chance.sample(range(len(whole)), 100)]:
        flipped = bytes([whole[place] ^ 1 << chance.randrange(8)])
        for content in [whole[:place], whole[:place] + flipped + whole[place + 1 :]]:
            lab.out.write_bytes(content)
            try:
                total = load(lab.out).total("wall")
            except TruthprofError:
                continue
            assert total == truth  # Compressed data has a few bits that mean nothing.


def test_well_formed_blocks_that_make_no_sense_cause_no_crash(lab):
    chance, refused = random.Random(2), 0
    for _ in range(60):
        blocks = list(read_blocks(io.BytesIO(VERSION_1.read_bytes()), VERSION_1, salvage=False))
        block = chance.choice(blocks)
        column = chance.choice([getattr(block, name) for name in block.__struct_fields__[5:] if getattr(block, name)])
        place, wild = chance.randrange(len(column)), chance.choice([-1, -(10**6), 10**6, 2**62])
        if isinstance(column[place], tuple):
            member = chance.randrange(len(column[place]))
            column[place] = (*column[place][:member], wild, *column[place][member + 1 :])
        elif isinstance(column[place], int):
            column[place] = wild
        else:
            del column[place]
        with lab.out.open("wb") as file:
            writer = Writer(file.fileno())
            for block in blocks:
                writer.append(block)
        try:
            assert "samples" in Recording(lab.out).output("report")
        except TruthprofError:
            refused += 1
    assert refused > 5
