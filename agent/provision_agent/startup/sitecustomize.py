"""Run as Python starts: a package that is installed as editable is imported from the code that this job was given.

Its install names the folder that it was built in, or the project's folder on the cluster. What the build made there,
such as a compiled module, is still found there. It imports nothing that Python has not loaded by then.
"""

import os
import sys

_BUILT = "/provision-code/"  # then the build's key. Only what the build made is left there.
_moved = {}  # type: dict[str, str]


def _translated(path: str) -> str:
    code, project = os.environ.get("PROVISION_CODE"), os.environ.get("PROVISION_PROJECT")
    if _BUILT in path:
        before, _, rest = path.partition(_BUILT)
        top = before + _BUILT + rest.partition("/")[0]
        code = code or os.path.realpath(top + ".project")
    else:
        tops = (project, os.path.realpath(project)) if project and project != code else ()
        top = next((each for each in tops if (path + "/").startswith(each + "/")), "")
    if not top or not code:
        return path
    _moved[top], new = code, code + path[len(top) :]
    return new if os.path.exists(new) or os.path.exists(new + ".py") else path


class _BuiltFiles:
    """It is asked last."""

    @staticmethod
    def find_spec(name: str, path: "list[str] | None" = None, target: object = None) -> object:
        from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

        for folder in _counterparts(path or sys.path):
            spec = PathFinder.find_spec(name, [folder])
            file = spec.origin if spec and spec.has_location else None
            if file and (_BUILT in file or file.endswith((*EXTENSION_SUFFIXES, "_version.py"))):
                return spec
        return None

    @staticmethod
    def find_distributions(context: object = None) -> object:
        """`setup.py develop` leaves its metadata beside the code."""
        metadata = sys.modules[type(context).__module__] if context else None
        if not metadata or getattr(context, "path", None) is not sys.path:
            return ()
        return metadata.MetadataPathFinder().find_distributions(
            type(context)(**dict(vars(context), path=_counterparts(sys.path)))
        )


def _counterparts(folders: "list[str]") -> "list[str]":
    real = [os.path.realpath(each) + "/" for each in folders if isinstance(each, str)]
    codes = {top: os.path.realpath(code) + "/" for top, code in _moved.items()}
    return [
        top + "/" + each[len(code) :] for each in real for top, code in codes.items() if each.startswith(code)
    ]


def install() -> None:
    own = os.environ.get("PYTHONPATH", "").split(":")
    sys.path[:] = [each if each in own else _translated(each) for each in sys.path]
    for finder in sys.meta_path:
        module = sys.modules.get(getattr(finder, "__module__", ""))
        is_setuptools = getattr(module, "__name__", "").startswith("__editable__")
        for table in (
            getattr(module, "MAPPING", {}) if is_setuptools else {},
            getattr(finder, "_redirections", {}),
        ):
            table.update({name: _translated(path) for name, path in table.items()})
        for folders in getattr(module, "NAMESPACES", {}).values() if is_setuptools else ():
            folders[:] = map(_translated, folders)
    if _moved and _BuiltFiles not in sys.meta_path:  # type: ignore[comparison-overlap]
        sys.meta_path.append(_BuiltFiles)  # type: ignore[arg-type]


if __name__ == "sitecustomize":  # in an environment that is not ours to put a .pth file in
    install()
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    _this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")  # the one that this has hidden
    except ImportError:
        sys.modules["sitecustomize"] = _this
