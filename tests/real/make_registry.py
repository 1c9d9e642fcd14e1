"""Writes a small npm and Python registry into a folder. Its packages are servers that tell their own version.

Usage: make_registry.py FOLDER ADDRESS < PACKAGES, where PACKAGES is a JSON list of `Package`.
"""

import base64
import hashlib
import html
import io
import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Any, NotRequired, TypedDict


class Package(TypedDict):
    # `npm`, `wheel`, `source`, or `described-source` for a source whose needs can be read without a build.
    kind: str
    name: str
    version: str
    needs: NotRequired[list[str]]
    python: NotRequired[str]
    tag: NotRequired[str]
    manifest: NotRequired[dict[str, Any]]
    # Python code that a source's build runs.
    build: NotRequired[str]
    # It becomes a new commit in the git repository of this name, and no release.
    repository: NotRequired[str]
    # The registry has only its SHA-1.
    has_weak_hash: NotRequired[bool]


# Without input, each prints what its tool would answer.
PYTHON_SERVER = """
import json, os, sys
from importlib.metadata import distributions

def main():
    about = " ".join(sorted(f"{found.name}-{found.version}" for found in distributions())) + " from ADDRESS"
    about += os.environ.get("NOTE", "")
    own = {"name": "s", "version": "1"}
    tool = {"name": "about", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": own},
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [{"type": "text", "text": about}]},
    }
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = results.get(request["method"], {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
    print(about)
"""
NODE_SERVER = """#!/usr/bin/env node
const own = require("./package.json");
const all = [own, ...Object.keys(own.dependencies).map((name) => require(name + "/package.json"))];
const about = all.map(({ name, version }) => `${name}-${version}`).join(" ") + " from ADDRESS";
const results = {
  "initialize": { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
  "tools/list": { tools: [{ name: "about", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }] },
  "tools/call": { content: [{ type: "text", text: about }] },
};
const lines = require("readline").createInterface({ input: process.stdin });
lines.on("close", () => console.log(about)).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  if (id) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
});
"""
BACKEND = """
import shutil
BUILD
def build_wheel(folder, config_settings=None, metadata_directory=None):
    shutil.copy("WHEEL", folder)
    return "WHEEL"
"""


def as_tar(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def save(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def commit(repository: Path, files: dict[str, bytes]) -> None:
    """Leaves a bare repository that a plain web server can serve."""
    tree = repository.with_suffix(".files")
    for name, content in files.items():
        save(tree / name, content)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", f"--git-dir={repository}"]
    subprocess.run([*git, "init", "--quiet", "--bare", "--initial-branch=main"], check=True)
    for step in (["add", "--all"], ["commit", "--quiet", "--message=Release"], ["update-server-info"]):
        subprocess.run([*git, f"--work-tree={tree}", *step], cwd=tree, check=True)


def add_npm(folder: Path, address: str, package: Package) -> None:
    name, version = package["name"], package["version"]
    needs = {need: "*" for need in package.get("needs", [])}
    manifest = {
        "name": name,
        "version": version,
        "bin": "index.js",
        "dependencies": needs,
        **package.get("manifest", {}),
    }
    source = NODE_SERVER.replace("ADDRESS", address).encode()
    files = {"package.json": json.dumps(manifest).encode(), "index.js": source}
    if "repository" in package:
        return commit(folder / package["repository"], files)
    archive = as_tar({f"package/{path}": content for path, content in files.items()})
    file = f"{name}/-/{name.split('/')[-1]}-{version}.tgz"
    save(folder / file, archive)
    index = folder / name / "index"
    empty = {"name": name, "dist-tags": {}, "versions": {}}
    listing: dict[str, Any] = json.loads(index.read_text()) if index.exists() else empty
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(archive).digest()).decode()
    if isinstance(manifest["bin"], str):
        manifest["bin"] = {name.split("/")[-1]: "index.js"}
    hashes = {"shasum": hashlib.sha1(archive).hexdigest()} if package.get("has_weak_hash") else {"integrity": integrity}
    listing["versions"][version] = {**manifest, "dist": {"tarball": f"{address}/{file}", **hashes}}
    listing["dist-tags"][package.get("tag", "latest")] = version
    save(index, json.dumps(listing).encode())


def add_python(folder: Path, address: str, package: Package) -> None:
    name, version, python = package["name"], package["version"], package.get("python", ">=3.8")
    stem = f"{name}-{version}"
    about = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\nRequires-Python: {python}\n"
    about += "".join(f"Requires-Dist: {need}\n" for need in package.get("needs", []))
    packed, file = io.BytesIO(), f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr(f"{name}.py", PYTHON_SERVER.replace("ADDRESS", address))
        wheel.writestr(f"{stem}.dist-info/METADATA", about)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    archive = packed.getvalue()
    if package["kind"] != "wheel":
        files = {
            file: archive,
            "backend.py": BACKEND.replace("WHEEL", file).replace("BUILD", package.get("build", "")).encode(),
            "pyproject.toml": b'[build-system]\nrequires = ["hammer"]\nbuild-backend = "backend"\nbackend-path = ["."]',
        }
        if "repository" in package:
            return commit(folder / package["repository"], files)
        if package["kind"] == "described-source":
            files["PKG-INFO"] = about.encode()
        archive, file = as_tar({f"{stem}/{path}": content for path, content in files.items()}), f"{stem}.tar.gz"
    save(folder / name / file, archive)
    with (folder / name / "index").open("a") as index:
        link = f"/{name}/{file}#sha256={hashlib.sha256(archive).hexdigest()}"
        index.write(f'<a href="{link}" data-requires-python="{html.escape(python)}">{file}</a>\n')


if __name__ == "__main__":
    packages: list[Package] = json.load(sys.stdin)
    for each in packages:
        (add_npm if each["kind"] == "npm" else add_python)(Path(sys.argv[1]), sys.argv[2], each)
