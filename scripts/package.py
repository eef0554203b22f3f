#!/usr/bin/env python3
"""Makes npm packages, a Homebrew formula and checksums from a release's archives: package.py DIR.

Run it again after adding the archives that other machines have built.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# By Rust's name for a system: npm's names for its OS and processor.
PLATFORMS = {
    "x86_64-unknown-linux-gnu": ("linux", "x64"),
    "aarch64-unknown-linux-gnu": ("linux", "arm64"),
    "x86_64-apple-darwin": ("darwin", "x64"),
    "aarch64-apple-darwin": ("darwin", "arm64"),
}
HOMEBREW_NAMES = {"linux": "linux", "darwin": "macos", "x64": "intel", "arm64": "arm"}


@dataclass(frozen=True)
class Crate:
    version: str
    description: str
    license: str
    repository: str | None


@dataclass(frozen=True)
class Archive:
    path: Path
    os: str
    cpu: str

    @property
    def npm_name(self) -> str:
        return f"hostler-{self.os}-{self.cpu}"


def read_crate() -> Crate:
    command = ["cargo", "metadata", "--format-version=1", "--no-deps"]
    crate = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"][0]
    return Crate(crate["version"], crate["description"], crate["license"], crate["repository"])


def sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def pack(source: Path, crate: Crate, fields: dict[str, object], destination: Path) -> None:
    shared = {"version": crate.version, "description": crate.description, "license": crate.license}
    (source / "package.json").write_text(json.dumps(fields | shared, indent=2) + "\n")
    shutil.copy(ROOT / "LICENSE", source)
    command = ["npm", "pack", "--silent", "--pack-destination", str(destination)]
    subprocess.run(command, cwd=source, check=True, stdout=subprocess.DEVNULL)


def pack_platform(archive: Archive, crate: Crate, destination: Path) -> None:
    with tempfile.TemporaryDirectory() as source:
        wanted = ["bin", "share/doc/hostler/NOTICES-crates.txt"]
        wanted.append("share/doc/hostler/NOTICES-dashboard.txt")
        members = [f"{archive.path.name.removesuffix('.tar.gz')}/{name}" for name in wanted]
        unpack = ["tar", "-xzf", str(archive.path), "--strip-components=1", *members]
        subprocess.run(unpack, cwd=source, check=True)
        fields: dict[str, object] = {
            "name": archive.npm_name,
            "os": [archive.os],
            "cpu": [archive.cpu],
        }
        if archive.os == "linux":
            fields["libc"] = ["glibc"]
        pack(Path(source), crate, fields, destination)


def pack_launcher(archives: list[Archive], crate: Crate, destination: Path) -> None:
    """npm installs only the optional dependency that fits, so no install script is needed."""
    with tempfile.TemporaryDirectory() as source:
        shutil.copy(ROOT / "packaging/npm/hostler", source)
        shutil.copy(ROOT / "README.md", source)
        fields: dict[str, object] = {
            "name": "hostler",
            "bin": {"hostler": "hostler"},
            "optionalDependencies": {archive.npm_name: crate.version for archive in archives},
        }
        pack(Path(source), crate, fields, destination)


def formula(archives: list[Archive], crate: Crate) -> str:
    """Until the crate names its repository, the formula points at the archives on this machine."""
    lines = ["class Hostler < Formula", f"  desc {json.dumps(crate.description)}"]
    if crate.repository:
        lines.append(f'  homepage "{crate.repository}"')
    lines += [f'  version "{crate.version}"', f'  license "{crate.license}"', ""]
    for archive in archives:
        published = f"{crate.repository}/releases/download/v{crate.version}/{archive.path.name}"
        lines += [
            f"  on_{HOMEBREW_NAMES[archive.os]} do",
            f"    on_{HOMEBREW_NAMES[archive.cpu]} do",
            f'      url "{published if crate.repository else archive.path.as_uri()}"',
            f'      sha256 "{sha256(archive.path)}"',
            "    end",
            "  end",
            "",
        ]
    lines += [
        "  def install",
        '    prefix.install "bin", "share"',
        '    bash_completion.install share/"bash-completion/completions/hostler"',
        "  end",
        "",
        "  test do",
        '    assert_match version.to_s, shell_output("#{bin}/hostler --version")',
        "  end",
        "end",
    ]
    return "\n".join(lines) + "\n"


def main(artifacts: Path) -> None:
    crate = read_crate()
    possible = [
        Archive(artifacts / f"hostler-{crate.version}-{system}.tar.gz", os, cpu)
        for system, (os, cpu) in PLATFORMS.items()
    ]
    archives = [archive for archive in possible if archive.path.exists()]
    if not archives:
        sys.exit(f"package.py: {artifacts} has no archive of version {crate.version}")
    for archive in archives:
        pack_platform(archive, crate, artifacts)
    pack_launcher(archives, crate, artifacts)
    (artifacts / "hostler.rb").write_text(formula(archives, crate))
    sums = "".join(f"{sha256(file)}  {file.name}\n" for file in sorted(artifacts.glob("hostler*")))
    (artifacts / "SHA256SUMS").write_text(sums)
    print(sums, end="")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
