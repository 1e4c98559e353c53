"""A script that was written against the release still finds all that it uses."""

import json

import surface

RELEASED = json.loads(surface.RECORD.read_text())


def test_every_command_and_flag_exists():
    assert set(RELEASED["flags"]) - surface.flags() == set()


def test_every_json_field_exists_with_its_type(folder):
    found = surface.json_fields(folder)
    missing = {line: set(fields) - found[line] for line, fields in RELEASED["json"].items()}
    assert {line: fields for line, fields in missing.items() if fields} == {}


def test_every_python_name_and_argument_exists():
    assert set(RELEASED["python"]) - surface.python_names() == set()


def test_no_python_function_has_gained_a_required_argument():
    names = set(RELEASED["python"])
    gained = surface.required_arguments(surface.python_names()) - names
    assert {argument for argument in gained if argument.partition("(")[0] in names} == set()
