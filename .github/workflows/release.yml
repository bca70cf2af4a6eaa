name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

jobs:
  wheel:
    runs-on: ubuntu-latest
    container: quay.io/pypa/manylinux_2_28_x86_64
    steps:
      - uses: actions/checkout@v4
      - name: Put Rust and Python on the PATH
        run: |
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --default-toolchain 1.95.0
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"
          echo /opt/python/cp310-cp310/bin >> "$GITHUB_PATH"
      - run: .ci/wheel dist
      - name: Run the main job from the wheel
        run: |
          python3 -m venv /tmp/clean
          /tmp/clean/bin/pip install dist/*.whl
          PATH=/tmp/clean/bin:$(dirname "$(command -v cc)"):/usr/bin:/bin foresee tune resnet18 --time 20s -o /tmp/out
          /tmp/clean/bin/pip install onnx pytest
          /tmp/clean/bin/pytest foresee/python/tests/test_session.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
