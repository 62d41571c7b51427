"""Copies results from a volume into the user's folder. Only a resumed run is ever overwritten."""

import filecmp
import hashlib
import itertools
import json
import os
import re
import shlex
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from docker.errors import NotFound

from appliance.atomic import replace_file
from appliance.catalog.model import NAME_PATTERN
from appliance.errors import NotReadyError
from appliance.host import labels
from appliance.host.archive import unpack
from appliance.host.container import RESULTS, remove, remove_with_volume
from appliance.host.engine import Engine
from appliance.host.files import HomeFile
from appliance.host.output import HostOutput
from appliance.host.problems import ENGINE_ERRORS, words
from appliance.results.store import (
    RESULT_FILE,
    host_of,
    is_other_hosts,
    name_with_host,
    try_writing,
)


def resume_mark(run: Path) -> str:
    """Identify the run that a volume resumes, by its name and the hash of its result."""
    return f"{run.name}:{hashlib.sha256((run / RESULT_FILE).read_bytes()).hexdigest()}"


def check_writable(output: Path) -> None:
    try:
        try_writing(output)
    except OSError as error:
        raise NotReadyError(
            f"Cannot write results to {output}: {error.strerror}. Give --output another folder."
        ) from None


def deliver(
    engine: Engine,
    container: str,
    volume: str,
    marks: dict[str, str],
    output: Path,
    voice: HostOutput,
    home_files: Sequence[HomeFile] = (),
) -> list[Path]:
    """Copy the results out of a stopped container and remove it. Keep the volume if any file failed.

    Returns what it has put into `output`.
    """
    folder = marks.get(labels.FOLDER, "")
    if folder and not re.fullmatch(r"[A-Za-z0-9][\w.-]*", folder):
        folder = ""
    again = shlex.join(["bench-host", "collect", *engine.address.flag, "--output"])
    kept = f"They stay in the volume {volume}: mend that, then run `{again} {shlex.quote(str(output))}`."
    try:
        placed, refused = _copy(engine, container, output / folder, marks, voice, home_files)
    except NotFound:
        raise NotReadyError(
            f"The container {container} was removed before its results were copied. {kept}"
        ) from None
    except NotReadyError as error:
        raise NotReadyError(f"{error} {kept}") from None
    except (*ENGINE_ERRORS, OSError) as error:
        raise NotReadyError(f"Cannot copy the results to {output}: {words(error)}. {kept}") from None
    finally:
        remove(engine, container)
    if refused:
        raise NotReadyError(
            f"Refused, as links, special files or paths that leave the folder: {', '.join(refused[:5])}. "
            f"The rest is copied, and the volume {volume} stays until `bench-host clean --force`."
        )
    remove_with_volume(engine, volume)
    return placed


def _copy(
    engine: Engine,
    container: str,
    output: Path,
    marks: dict[str, str],
    voice: HostOutput,
    home_files: Sequence[HomeFile],
) -> tuple[list[Path], list[str]]:
    """Returns the entries placed in `output`, and the names refused."""
    placed = []
    chunks, _ = engine.api.get_archive(container, RESULTS)
    made = [path for path in (output.absolute(), *output.absolute().parents) if not path.exists()]
    output.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".bench-host-", dir=output) as name:
            staging = Path(name)
            refused = unpack(chunks, PurePosixPath(RESULTS).name, staging)
            _give_to_caller([*made, *staging.rglob("*")])
            for file in home_files:
                _bring_home(staging / file.name, file, voice)
            subfolder = PurePosixPath(marks.get(labels.SUBFOLDER, ""))
            for place in _place_all(staging, output, subfolder.parts, marks.get(labels.RESUMES)):
                voice.say(f"Results on this machine: {place}")
                placed.append(place)
    except OSError:
        with suppress(*ENGINE_ERRORS):
            deque(chunks, maxlen=0)  # the engine will not remove a container while it is still sending
        raise
    finally:
        if made:
            with suppress(OSError):
                output.rmdir()  # only if nothing came
    return placed, refused


def _bring_home(written: Path, file: HomeFile, voice: HostOutput) -> None:
    if not written.is_file():
        return  # bench has said why it wrote none
    if os.path.lexists(file.path) and not file.may_replace:
        voice.say(f"{file.path} has appeared since the start, so the new one goes with the results.")
        return
    path = file.path.resolve()
    made = [parent for parent in path.parents if not parent.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, written.read_bytes())
    except OSError as error:
        raise NotReadyError(f"Cannot write {file.path}: {error.strerror}.") from None
    _give_to_caller([*made, path])
    written.unlink()
    voice.say(f"Written on this machine: {file.path}")


def _give_to_caller(paths: list[Path]) -> None:
    user, group = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    if os.geteuid() == 0 and user.isdecimal() and group.isdecimal():
        for path in paths:
            with suppress(PermissionError):  # some file systems have no owners
                os.chown(path, int(user), int(group))


def _place_all(source: Path, output: Path, subfolder: Sequence[str], resumes: str | None) -> Iterator[Path]:
    """Move each entry into `output`. The folders in bench's own --output path merge with existing ones."""
    for entry in sorted(source.iterdir()):
        if subfolder and entry.name == subfolder[0] and entry.is_dir():
            if not (output / entry.name).exists():
                (output / entry.name).mkdir()
                _give_to_caller([output / entry.name])
            yield from _place_all(entry, output / entry.name, subfolder[1:], resumes)
        elif place := _place(entry, output, None if subfolder else resumes):
            yield place


def _place(entry: Path, output: Path, resumes: str | None) -> Path | None:
    target = output / entry.name
    if resumes and resumes.partition(":")[0] == entry.name and re.fullmatch(NAME_PATTERN, entry.name):
        if not _is_whole(entry / RESULT_FILE):
            return None  # bench writes it atomically, so the copy into the volume was cut off and nothing ran
        if (target / RESULT_FILE).is_file() and resume_mark(target) == resumes:
            _update(entry, target, only_new=resume_mark(entry) == resumes)
            return target
    if target.exists() and (hostname := host_of(entry)) and is_other_hosts(target, hostname):
        target = output / name_with_host(entry.name, hostname)
    stem, suffix = (target.name, "") if entry.is_dir() else (entry.stem, entry.suffix)
    others = (output / f"{stem}-{number}{suffix}" for number in itertools.count(2))
    place = next(p for p in itertools.chain([target], others) if not os.path.lexists(p) or _same(entry, p))
    if not place.exists():
        entry.rename(place)
    return place


def _is_whole(result: Path) -> bool:
    try:
        json.loads(result.read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return True


def _files(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def _update(source: Path, target: Path, *, only_new: bool) -> None:
    """Move the files into `target`. The result moves last, so it never names a missing file."""
    for file in sorted(_files(source), key=lambda path: path == Path(RESULT_FILE)):
        if not (only_new and (target / file).exists()):
            made = [parent for parent in (target / file).parents if not parent.exists()]
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            _give_to_caller(made)
            (source / file).replace(target / file)


def _same(new: Path, old: Path) -> bool:
    """Whether two files, or two folders, have the same contents."""
    if new.is_file():
        return old.is_file() and filecmp.cmp(new, old, shallow=False)
    files = _files(new)
    return old.is_dir() and files == _files(old) and all(_same(new / file, old / file) for file in files)
