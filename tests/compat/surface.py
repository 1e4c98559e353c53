"""Describes what scripts can rely on: the command's flags and JSON fields, and the Python package's names.

Run as a script, with release d581840 in ZGRID and on the Python path, it writes `surface.json`.
"""

import dataclasses
import importlib
import inspect
import json
import re
import tempfile

import released

RECORD = released.HERE / "surface.json"

# Between them these print every JSON field. They run in this order, in a copy of what the release stored.
JSON_COMMANDS = [
    "info maps.zarr --stored",
    "info v1.repo",
    "info v1.repo/g/shards --stored",
    "info v1.repo/g/months",
    "check maps.zarr/rain 0:2,0:20 1:4,10:32",
    "check maps.zarr/rain --chunks 1,10,32",
    "plan maps.zarr --chunks time=-1,lat=4 --shards time=-1,lat=8",
    "plan maps.zarr/rain --chunks 16,4,16 --max-mem 12KiB --threads 1",
    "plan --shape 720,721,1440 --dtype float32 --from 1,-1,-1 --chunks -1,16,32 --max-mem 64MiB",
    "plan maps.zarr --chunks time=4 --overwrite",
    "plan maps.zarr --chunks time=4 --resume",
    "plan maps.repo --chunks time=4 --update",
    "rechunk maps.zarr new.zarr --chunks time=4 --shards time=8",
    "rechunk maps.zarr/rain maps.repo/again --chunks time=4",
    "rechunk maps.zarr/rain parts.zarr --chunks time=4 --stage 0 --part 0/1",
    "rechunk maps.zarr/rain parts.zarr --chunks time=4 --finish",
    f"rechunk maps.repo copy.zarr {released.UPDATE}",
    "repo log v1.repo",
    "repo diff v1.repo v1 main",
    "repo diff maps.repo copied main",
    "repo branch v1.repo",
    "repo tag maps.repo",
    "repo gc v1.repo --dry-run",
]


def flags(command=""):
    """Each option of each subcommand, as `repo log -n VALUE`, from the help pages."""
    page = released.zgrid(f"{command} --help", None)
    found = {command}
    for short, long, value in re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?", page, re.MULTILINE):
        found |= {f"{command} {name}{' VALUE' if value else ''}".strip() for name in [short, long] if name}
    listing = page.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\w[\w-]*)", listing, re.MULTILINE):
        if name != "help":
            found |= flags(f"{command} {name}".strip())
    return found - {""}


def fields(value, path=""):
    """The path and the type of everything in a JSON value. A null may stand for any type."""
    if value is None:
        return {path}
    found = {path, f"{path}: {type(value).__name__}"}
    if isinstance(value, dict):
        return found.union(*(fields(item, f"{path}.{name}") for name, item in value.items()))
    if isinstance(value, list):
        return found.union(*(fields(item, f"{path}[]") for item in value))
    return found


def json_fields(folder):
    # `check` and `repo diff` exit 1 on a finding.
    printed = {line: released.zgrid(f"{line} --json", folder, exit_codes=(0, 1)) for line in JSON_COMMANDS}
    return {line: fields(json.loads(text)) for line, text in printed.items()}


def ways_to_call(name, function):
    """Each position and keyword that a function takes, and the defaults that callers leave them to."""
    try:
        parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    except ValueError:
        # A class that keeps a built-in constructor has no signature.
        return set()
    found = set()
    for position, parameter in enumerate(parameters):
        if parameter.kind == parameter.VAR_POSITIONAL:
            found.add(f"{name}(*)")
        elif parameter.kind == parameter.VAR_KEYWORD:
            found.add(f"{name}(**)")
        elif parameter.kind == parameter.POSITIONAL_ONLY:
            found.add(f"{name}(at {position})")
        else:
            found.add(f"{name}({parameter.name})")
            if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
                found.add(f"{name}({parameter.name} at {position})")
        if parameter.default is not parameter.empty:
            found.add(f"{name}({parameter.name} is optional)")
    return found


def class_members(name, cls):
    """Its public members and special methods, less those that it inherits from other libraries."""
    found = {f"{name} is a {base.__name__}" for base in cls.__mro__[1:-1] if base.__name__[0] != "_"}
    if dataclasses.is_dataclass(cls):
        found |= {f"{name}.{field.name}" for field in dataclasses.fields(cls) if field.name[0] != "_"}
    for base in (base for base in cls.__mro__ if base.__module__.startswith("zgrid")):
        found |= {f"{name}.{field}" for field in inspect.get_annotations(base) if field[0] != "_"}
        for member in vars(base):
            value = inspect.getattr_static(cls, member)
            if member[0] != "_":
                found.add(f"{name}.{member}")
                if isinstance(value, classmethod | staticmethod) or inspect.isfunction(value):
                    found |= ways_to_call(f"{name}.{member}", getattr(cls, member))
            elif member.startswith("__") and inspect.isfunction(value) and "annotate" not in member:
                found.add(f"{name}.{member}")
    return found


def python_names():
    found = set()
    for module in map(importlib.import_module, ["zgrid", "zgrid.errors", "zgrid.xarray"]):
        for short in dir(module):
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            is_exported = module.__name__ == "zgrid" or short in getattr(module, "__all__", [])
            is_own = short[0] != "_" and getattr(value, "__module__", None) == module.__name__
            if not is_exported and not is_own:
                continue
            found.add(name)
            if inspect.isclass(value):
                found |= class_members(name, value)
            if inspect.isclass(value) or inspect.isfunction(value):
                found |= ways_to_call(name, value)
    return found


def required_arguments(names):
    """Those of `python_names` that a caller must give."""
    arguments = (name for name in names if re.search(r"\(\w+\)$", name))
    return {name for name in arguments if f"{name[:-1]} is optional)" not in names}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        surface = {
            "flags": flags(),
            "json": json_fields(released.unpack(temporary)),
            "python": python_names(),
        }
    RECORD.write_text(json.dumps(surface, default=sorted, indent=0) + "\n")
