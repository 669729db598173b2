# Publishes the compiler, and a ready-built MiniLM package so that the commonest use needs no Rust.
# Needs the secret NPM_TOKEN, and a tag that is "v" and package.json's version.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 120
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

      - name: Publish both packages
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          npm publish --access public
          npm publish --access public "$RUNNER_TEMP/minilm"
