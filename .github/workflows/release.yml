# Builds the release files and keeps them with the run. It publishes nothing.
name: Release

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: release-${{ github.ref }}
  cancel-in-progress: true

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'Linux'
      - run: scripts/release
      - run: scripts/smoke-test "target/$(rustc --print host-tuple)/dist"
      - name: Install it in each way
        if: runner.os == 'Linux'
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update
          sudo apt-get install --yes qemu-user libc6-arm64-cross
          scripts/test-install
      - uses: actions/upload-artifact@v4
        with:
          name: from-${{ matrix.runner }}
          path: |
            target/artifacts/*.tar.gz
            ${{ runner.os == 'Linux' && 'target/artifacts/*.crate' || '' }}

  # The npm package and the formula name every platform, so they are made again from all archives.
  package:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: artifacts
          merge-multiple: true
      - run: scripts/package.py artifacts
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: artifacts
