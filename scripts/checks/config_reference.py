"""Writes the tables of keys in docs/config.md from core/config/config.proto."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/config.md"
MARK = "<!-- scripts/checks/config_reference.py writes the rest of this page. -->\n"

COMMENT = r"(?P<comment>(?: *//.*\n)*)"
MESSAGE = re.compile(COMMENT + r"message (?P<name>\w+) \{\n(?P<body>(?:.*\n)*?)\}")
FIELD = re.compile(
    COMMENT + r" +(?:(?P<rule>optional|repeated) )?(?P<type>[\w.]+) (?P<name>\w+) = \d+"
    r"\s*(?:\[(?P<options>[^\]]*)\])?;"
)
ENUM = re.compile(r"enum (\w+) \{([^}]*)\}")
SCALARS = {"bool": "true or false", "double": "number", "string": "text", "Nothing": ""}
LIMITS = {"at_least": "≥", "above": ">", "below": "<", "at_most": "≤"}


def prose(comment: str) -> str:
    return " ".join(comment.replace("//", " ").split())


def describe_type(field: re.Match[str], options: dict[str, str], schema: str) -> str:
    owner, _, name = field["type"].rpartition(".")
    bodies = {message["name"]: message["body"] for message in MESSAGE.finditer(schema)}
    # Several messages have an enum of one name.
    enums = dict(ENUM.findall(schema + (bodies[owner] if owner else field.string)))
    if name in enums:
        text = ", ".join(f"`{value.lower()}`" for value in re.findall(r"(\w+) =", enums[name]))
    elif name[0].isupper() and name not in SCALARS:
        text = f"[{name}](#{name.lower()})"
        return f"names, each with a {text}" if field["rule"] == "repeated" else text
    else:
        text = SCALARS.get(name, "whole number")
    limits = [f"{sign} {options[limit]}" for limit, sign in LIMITS.items() if limit in options]
    text = " ".join([text, ", ".join(limits)]).strip()
    return f"list of {text}" if field["rule"] == "repeated" else text


def section(message: re.Match[str], schema: str) -> Iterator[str]:
    yield f"\n### {message['name']}\n"
    if message["comment"]:
        yield prose(message["comment"]) + "\n"
    yield "| Key | Value | Default | Meaning |\n| --- | --- | --- | --- |"
    for field in FIELD.finditer(message["body"]):
        if field["name"] == "key":
            continue
        options = dict(re.findall(r"\(?(\w+)\)? = ([^,]+)", field["options"] or ""))
        default = "needed" if "needed" in options else "" if field["rule"] else "one of these"
        if "default" in options:
            default = f"`{options['default'].lower()}`"
        meaning = prose(field["comment"])
        if "shorthand" in options:
            meaning += " It may be written in place of the whole mapping."
        value = describe_type(field, options, schema)
        yield f"| `{field['name']}` | {value} | {default} | {meaning.strip()} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if the page is out of date")
    check: bool = parser.parse_args().check

    schema = (ROOT / "core/config/config.proto").read_text(encoding="utf-8")
    lines = [line for message in MESSAGE.finditer(schema) for line in section(message, schema)]
    old = PAGE.read_text(encoding="utf-8")
    new = old.partition(MARK)[0] + MARK + "\n".join(lines) + "\n"
    if not check:
        PAGE.write_text(new, encoding="utf-8")
    elif new != old:
        print("docs/config.md is out of date; run python3 scripts/checks/config_reference.py")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
