"""Has Cargo build the wheel's three native files in one go: the command, the package's module, and the provider."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CargoHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        profile = os.environ.get("FORESEE_PROFILE", "release")
        command = ["cargo", "build", "--locked", "--workspace", "--profile", profile]
        command.append("--message-format=json-render-diagnostics")
        # Without this the module would link libpython, which the interpreter that loads it may not have.
        environment = os.environ | {"PYO3_BUILD_EXTENSION_MODULE": "1"}
        printed = subprocess.run(command, cwd=self.root, env=environment, stdout=subprocess.PIPE, check=True).stdout
        built = [Path(name) for line in printed.splitlines() for name in json.loads(line).get("filenames", [])]
        files = {path.stem: path for path in built if path.suffix in ("", ".so", ".dylib")}
        provider = files["libforesee_onnxruntime"]
        build_data["force_include"] = {
            str(files["libforesee_python"]): "foresee/_native.abi3.so",
            str(provider): f"foresee/{provider.name}",
            "pretrained/machines": "foresee/machines",
        }
        build_data["shared_scripts"] = {str(files["foresee"]): "foresee"}
        build_data["pure_python"] = False
        build_data["tag"] = "cp310-abi3-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
