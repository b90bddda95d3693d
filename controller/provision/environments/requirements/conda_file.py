"""environment.yml: written by hand, exported by conda on any system, or exported by `provision env`."""

import re
from pathlib import Path

from provision.config.constraints import parse_python, parse_torch
from provision.core.errors import UsageError, nearest, suggest
from provision.core.records import FORMAT
from provision.core.sources import SOURCES
from provision.core.units import whole_number
from provision.environments.requirements.local_packages import is_package
from provision.environments.requirements.model import Requirements, VersionConstraint
from provision.environments.requirements.pip_file import PipReader

_TORCH_NAMES = {"pytorch": "torch", "pytorch-gpu": "torch", "pytorch-cpu": "torch", "torch": "torch"}
_TORCH_NAMES |= {"torchvision": "torchvision", "torchaudio": "torchaudio"}
# These say which CUDA the author's machine had. The cluster's hardware decides that here.
_CUDA_SELECTORS = re.compile(
    r"cpuonly|pytorch-(cuda|mutex)|cudatoolkit|cudnn|cuda-version|cuda|libtorch|torchtriton"
)
# An export lists the plumbing of the system that it was made on, which the solver chooses anew.
_PLUMBING = re.compile(
    r"_.*|lib(?!rosa$|sndfile$).*|cuda-.*|(ld_impl|m2w64|msys2|vs20|vc\d|mkl|intel|llvm|xorg|tbb|aws-|azure-|xcb|font|qt).*"
    r"|.*-(cpp|devel)|.*_(linux|osx|win)-\w+|(numpy|blas|gst-plugins|pyqt)-base|vc|ucrt|blas|bzip2|ca-certificates|expat"
    r"|ncurses|openssl|readline|sqlite|tk|tzdata|xz|zlib(-ng)?|zstd|python_abi|pip|wheel|certifi|wincertstore"
    r"|win_inet_pton|pywin32|pywinpty|winpty|appnope|alsa-lib|aom|attr|blosc|brotli(-bin)?|c-ares|cairo|cyrus-sasl|dav1d|dbus"
    r"|freetype|fribidi|gdk-pixbuf|gettext.*|gflags|giflib|glib.*|glog|gmp|gnutls|graphite2|gstreamer|harfbuzz|icc_rt|icu"
    r"|jbig|jpeg|keyutils|krb5|lame|lcms2|lerc|lz4-c|lzo|mpc|mpfr|mpg123|mysql.*|nccl|nettle|nspr|nss|ocl-icd|openh264"
    r"|openjpeg|openldap|orc|p11-kit|pango|pcre2?|pixman|pthread.*|pugixml|pulseaudio.*|re2|s2n|sleef|snappy|svt-av1"
    r"|utf8proc|wayland.*|x26[45]|xkeyboard-config|yaml|zeromq"
)
_SPEC = re.compile(r"(?:[\w./:-]+::)?([\w.-]+)\s*(.*)")


def read_environment_yml(path: Path, into: Requirements) -> None:
    from provision.config.yaml_file import read_yaml

    file = read_yaml(path)
    dependencies = file.data.get("dependencies")
    if not isinstance(dependencies, list):
        typo = nearest("dependencies", file.data)
        raise UsageError(
            f"{path} has no list of `dependencies`", f"is '{typo}' meant as one?" if typo else "add one"
        )
    if export := file.data.get("provision"):
        _read_export_header(export, path, into)
    others = [
        str(each) for each in file.data.get("channels", []) if each not in ("conda-forge", "nodefaults")
    ]
    if others and isinstance(file.data["channels"], list):
        into.notes.append(f"{path.name}: conda packages come from conda-forge, not from {', '.join(others)}")
    if "variables" in file.data:
        into.notes.append(f"{path.name}: its `variables` are not read; put them under env.vars")
    exported = sum(
        isinstance(each, str) and bool(re.match(r"ca-certificates=|openssl=", each)) for each in dependencies
    )
    entries = [each for each in dependencies if isinstance(each, str)]
    kept = (
        _asked_for(entries, path.name, into.notes)
        if exported and not into.exact
        else {each: each for each in entries}
    )
    pip = PipReader(into)
    for index, entry in enumerate(dependencies):
        place = f"{path.name}:{file.lines.get(('dependencies', index), 1)}"
        if isinstance(entry, str):
            if entry in kept:
                add_conda(kept[entry], place, into)
            continue
        lines = entry.get("pip", []) if isinstance(entry, dict) and set(entry) <= {"pip"} else None
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise UsageError(f"{place}: this is neither a package nor a `pip:` list", "check the indentation")
        for number, line in enumerate(lines):
            pip.add(
                line, f"{path.name}:{file.lines.get(('dependencies', index, 'pip', number), 1)}", path.parent
            )


def _asked_for(entries: list[str], name: str, notes: list[str]) -> dict[str, str]:
    kept = {entry: spec for entry in entries if (spec := _from_export(entry))}
    if left_out := [re.split(r"[=<>~! ]", entry)[0] for entry in entries if entry not in kept]:
        notes.append(
            f"{name}: leaving out system libraries, which the solver chooses anew: {', '.join(left_out)}"
        )
    if loosened := [spec for entry, spec in kept.items() if spec != entry]:
        notes.append(f"{name}: keeping only the major version of its programs: {', '.join(loosened)}")
    return kept


def add_conda(text: str, place: str, into: Requirements) -> None:
    into.admit(text, place)
    spec = _SPEC.fullmatch(text.strip())
    if not spec or text.startswith("-") or not re.fullmatch(r"[\w.*+!=<>~,| ]*", spec[2]):
        raise UsageError(f"{place}: '{text}' is not a conda package", "write it as name or name=1.2")
    name, origin = spec[1].lower(), f"{text} ({place})"
    with_build = re.fullmatch(r"(=*[\w.*+!]+)[= ]([\w.*]+)", spec[2])
    versions = with_build[1] if with_build else spec[2].replace(" ", "")
    if into.exact:
        into.conda.append(text.strip())
    elif name == "python":
        into.version_constraints.append(
            VersionConstraint(name, parse_python(versions.strip("*") and versions), None, origin)
        )
    elif name in _TORCH_NAMES:
        wanted, _ = parse_torch(versions.strip("=*") and versions)
        into.version_constraints.append(VersionConstraint(_TORCH_NAMES[name], wanted, None, origin))
    elif _CUDA_SELECTORS.fullmatch(name):
        into.notes.append(f"{place}: leaving out {text}; CUDA comes with the torch that fits the hardware")
    elif name != "pip":
        into.conda.append(name + (f"={versions}" if versions[:1].isdigit() else versions))


def _from_export(entry: str) -> str | None:
    """What a user would have asked for. A program's exact build needs the very libraries that are left out."""
    name, version, build = [*entry.rpartition("::")[2].lower().split("="), "", ""][:3]
    if _PLUMBING.fullmatch(re.split(r"[<>~! ]", name)[0]) and not _CUDA_SELECTORS.fullmatch(name):
        return None
    is_program = (
        version and build and not re.search(r"py|cuda|cpu", build) and name not in ("python", *_TORCH_NAMES)
    )
    major = re.match(r"(0\.)*\d+", version)
    return f"{name}={major[0]}" if is_program and major and not _CUDA_SELECTORS.fullmatch(name) else entry


def _read_export_header(export: object, path: Path, into: Requirements) -> None:
    keys = ("format", "torch", "python", "source")
    if not isinstance(export, dict) or not all(isinstance(export.get(key), str) for key in keys):
        raise UsageError(f"{path}: its `provision` section is incomplete", "export it again")
    if whole_number(export["format"]) not in range(FORMAT + 1):
        raise UsageError(f"{path} was exported by a newer release", "upgrade provision")
    if export["source"] not in SOURCES:
        raise UsageError(
            f"{path}: its source cannot be '{export['source']}'", suggest(export["source"], SOURCES)
        )
    into.exact, into.source = True, export["source"]
    origin = f"the export {path.name}"
    own = export.get("own_packages", [])
    for name in map(str, own if isinstance(own, list) else [own]):
        if is_package(into.project / name):
            PipReader(into).add_package(into.project / name, None, path.name)
        else:
            into.notes.append(f"{path.name}: leaving out the project's package in {name}, which is not here")
    into.version_constraints.append(VersionConstraint("torch", *parse_torch(export["torch"]), origin))
    into.version_constraints.append(VersionConstraint("python", parse_python(export["python"]), None, origin))
