# Publishes onnx-kiln, its command ready-built for each platform, and MiniLM compiled ahead of time.
# Needs the secret NPM_TOKEN, and a tag that is "v" and package.json's version.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  platform:
    strategy:
      matrix:
        include:
          # Linked statically, so that one program serves every distribution.
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, rustflags: -Ctarget-feature=+crt-static }
          - { runner: windows-11-arm, target: aarch64-pc-windows-msvc, rustflags: -Ctarget-feature=+crt-static }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      CARGO_BUILD_TARGET: ${{ matrix.target }}
      RUSTFLAGS: ${{ matrix.rustflags }}
    steps:
      # The launcher knows a program by the hash of its sources, so their line ends must stay as they are.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup update stable && rustup default stable && rustup target add "$CARGO_BUILD_TARGET"
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes musl-tools
      - run: npm ci --omit=dev --ignore-scripts
      - run: node scripts/pack-platform.mjs dist/programs
      - name: Run the command, which the launcher finds in that folder
        run: node bin/onnx-kiln.js check --operators
      - run: npm pack ./dist/programs
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: onnx-kiln-*.tgz
          if-no-files-found: error

  publish:
    needs: platform
    runs-on: ubuntu-latest
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup update stable && rustup default stable
      - run: sudo apt-get update && sudo apt-get install --yes mesa-vulkan-drivers
      - run: npm ci
      - name: Check the tag
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - run: npm test

      - name: Build the MiniLM package
        run: |
          npx onnx-kiln build \
            hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx \
            --out "$RUNNER_TEMP/minilm" --name onnx-kiln-minilm --version "${GITHUB_REF_NAME#v}"
          npx onnx-kiln verify hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx --package "$RUNNER_TEMP/minilm"
          npx --yes publint --strict "$RUNNER_TEMP/minilm"

      - uses: actions/download-artifact@v4
        with:
          path: ${{ runner.temp }}/platforms
          merge-multiple: true

      # The checkout does not list the platforms' packages, since `npm ci` would need them published already.
      - name: Pack onnx-kiln, with those as its optional dependencies
        run: |
          for tarball in "$RUNNER_TEMP"/platforms/*.tgz; do
            name=$(tar -xOf "$tarball" package/package.json | jq -r .name)
            npm pkg set "optionalDependencies.$name=${GITHUB_REF_NAME#v}"
          done
          npm pack --pack-destination "$RUNNER_TEMP"

      - name: Publish
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for tarball in "$RUNNER_TEMP"/platforms/*.tgz "$RUNNER_TEMP"/onnx-kiln-*.tgz; do
            npm publish --access public "$tarball"
          done
          npm publish --access public "$RUNNER_TEMP/minilm"
