# A tag such as v0.1.0 pushes the image to this repository's registry, and makes a draft release
# for a maintainer to look over and publish.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  name:
    runs-on: ubuntu-22.04
    outputs:
      image: ${{ steps.name.outputs.image }}
    steps:
      # A repository's name may have capitals, and an image's may not.
      - id: name
        run: echo "image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" >> "$GITHUB_OUTPUT"

  build:
    needs: name
    strategy:
      matrix:
        include:
          # Static, so that they run on any Linux and their image needs nothing else.
          - {target: x86_64-unknown-linux-musl, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
          - {target: aarch64-apple-darwin, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      KUBE_CORRAL_IMAGE: ${{ needs.name.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: endsWith(matrix.target, 'musl')
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - run: cargo build --profile release-lto --locked --package kube-corral --target "$TARGET"
      - name: Check that it runs, and is of the tag's version
        run: test "$("target/$TARGET/release-lto/kube-corral" --version)" = "kube-corral ${GITHUB_REF_NAME#v}"
      - name: Check that it is static
        if: endsWith(matrix.target, 'musl')
        run: file "target/$TARGET/release-lto/kube-corral" | grep -E 'static(ally|-pie) linked'
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.target }}
          path: target/${{ matrix.target }}/release-lto/kube-corral
          if-no-files-found: error

  release:
    needs: [name, build]
    runs-on: ubuntu-22.04
    permissions:
      contents: write
      packages: write
    env:
      KUBE_CORRAL_IMAGE: ${{ needs.name.outputs.image }}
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
      - name: Log in to the registry
        run: docker login "${KUBE_CORRAL_IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Push the image
        run: |
          cargo xtask image --check --push "$KUBE_CORRAL_IMAGE" \
            --binary target/built/x86_64-unknown-linux-musl/kube-corral \
            --binary target/built/aarch64-unknown-linux-musl/kube-corral
      - run: gh release create "$GITHUB_REF_NAME" target/dist/* --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
