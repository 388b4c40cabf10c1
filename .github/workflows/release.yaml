# A tag such as v0.1.0 makes a draft release, for a maintainer to look over and publish.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest runner, since its glibc is the oldest that the binary will run on.
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-22.04}
          # Static, so that its image can be packed on another architecture.
          - {target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
          - {target: aarch64-apple-darwin, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: endsWith(matrix.target, 'musl')
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo CC_aarch64_unknown_linux_musl=musl-gcc >> "$GITHUB_ENV"
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - run: cargo build --release --locked --package kube-corral --target "$TARGET"
      - name: Check that it runs, and is of the tag's version
        run: test "$("target/$TARGET/release/kube-corral" --version)" = "kube-corral ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.target }}
          path: target/${{ matrix.target }}/release/kube-corral
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: target/built
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Pack and check
        run: |
          binaries=()
          for folder in target/built/*; do
            chmod +x "$folder/kube-corral"
            binaries+=(--binary "$(basename "$folder")=$folder/kube-corral")
          done
          cargo xtask dist "${binaries[@]}" --check \
            --base-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - run: gh release create "$GITHUB_REF_NAME" target/dist/* --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
