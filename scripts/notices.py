#!/usr/bin/env python3
"""Prints the licences of the crates in a build for one system: notices.py TARGET_TRIPLE."""

import json
import subprocess
import sys
from pathlib import Path

LICENCE_NAMES = ("LICEN", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def cargo(*args: str) -> str:
    return subprocess.run(
        ["cargo", *args, "--locked"], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def main(system: str) -> None:
    tree = cargo("tree", "--edges=normal", "--prefix=none", f"--target={system}")
    built = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={system}"))
    users_of: dict[str, list[str]] = {}
    for crate in metadata["packages"]:
        if crate["source"] is None or (crate["name"], f"v{crate['version']}") not in built:
            continue
        files = sorted(Path(crate["manifest_path"]).parent.iterdir())
        licences = [f for f in files if f.is_file() and f.name.upper().startswith(LICENCE_NAMES)]
        texts = [file.read_text(errors="replace").strip() for file in licences]
        for text in texts or [f"The crate has no licence file. See {crate['repository']}."]:
            label = f"{crate['name']} {crate['version']} ({crate['license']})"
            users_of.setdefault(text, []).append(label)
    for text, users in users_of.items():
        print("=" * 80, *users, "-" * 80, text, "", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
